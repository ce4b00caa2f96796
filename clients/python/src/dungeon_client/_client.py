"""The blocking client."""

from collections.abc import Iterable
from typing import Any, Self

from ._backlog import Key
from ._base import BaseClient
from ._many import solve_all
from ._results import Solution, Solutions
from ._settings import Errors, Metadata, keeps
from ._solve import solve_blocking
from ._stream import Stream, StreamJob
from ._table import TableJob


class Client(BaseClient):
    """Solves grids on one server or on many replicas. Threads may share it.

    Each method takes a `timeout` in seconds for all of its work, retries included, and `metadata`
    to add to the client's. Each raises `DungeonError` for a bad grid or a failed call.
    """

    def solve(
        self,
        grid: object,
        *,
        route: bool = False,
        table: bool = False,
        timeout: float | None = None,
        metadata: Metadata = (),
    ) -> Solution:
        """Solves a list of rows or a 2-D array, which may be mapped from a file of any size."""
        return solve_blocking(self._caller(timeout, metadata), grid, route, table)

    def solve_table(
        self,
        table: object,
        column: str = "grid",
        *,
        route: bool = False,
        errors: Errors = "raise",
        progress: bool = False,
        timeout: float | None = None,
        metadata: Metadata = (),
    ) -> Any:
        """Gives back the same kind of table, with the answers for its column of grids added.

        It adds min_health, then moves with `route=True`, then error_reason and error with
        `errors="keep"`. A Polars LazyFrame stays lazy. An Arrow stream that is not a pandas, Polars
        or PyArrow table becomes a `RecordBatchReader`, which solves as it is read.
        """
        caller = self._caller(timeout, metadata)
        return TableJob(caller, column, bool(route), keeps(errors), progress).run(table)

    def solve_many(
        self,
        grids: Iterable[object],
        *,
        route: bool = False,
        errors: Errors = "raise",
        progress: bool = False,
        timeout: float | None = None,
        metadata: Metadata = (),
    ) -> Solutions:
        """Solves a PyArrow, Polars or pandas column, a 3-D array, or any iterable of grids.

        With `errors="keep"` a bad grid fails alone. `progress=True` shows a bar, and needs tqdm.
        """
        caller = self._caller(timeout, metadata)
        return solve_all(caller, grids, route, keeps(errors), progress)

    def stream(
        self,
        grids: Iterable[object],
        *,
        key: Key | None = None,
        ahead: int | None = None,
        route: bool = False,
        table: bool = False,
        errors: Errors = "raise",
        timeout: float | None = None,
        metadata: Metadata = (),
    ) -> Stream:
        """Yields a result for each grid, in order, as soon as it is known.

        `grids` may be slow or endless. With `key` it holds any items: `key(item)` gives the grid,
        and `Result.item` the item.

        `ahead` is how many items may be taken beyond the one whose result is wanted. By default
        that is none from an iterator, and 2,000 from a list, an array or a column. Reading ahead is
        much faster, and happens on another thread.
        """
        caller = self._caller(timeout, metadata)
        return Stream(StreamJob(caller, grids, key, ahead, route, table, keeps(errors)))

    def close(self) -> None:
        """Cancels the calls in progress, and closes the connections and any local server."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
