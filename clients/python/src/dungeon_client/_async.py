"""The asyncio client. It runs the blocking client's code on threads, off the event loop."""

from collections.abc import AsyncIterable, Iterable
from functools import partial
from typing import Any, Self

from ._backlog import Key
from ._base import BaseClient
from ._many import solve_all
from ._results import Solution, Solutions
from ._settings import Errors, Metadata, keeps
from ._solve import solve
from ._stream import AsyncStream, StreamJob
from ._table import TableJob
from ._threads import off_event_loop, on_new_thread


class AsyncClient(BaseClient):
    """`Client` for `async with`, `await` and `async for`. Cancelling a task cancels its calls."""

    async def solve(
        self,
        grid: object,
        *,
        route: bool = False,
        table: bool = False,
        timeout: float | None = None,
        metadata: Metadata = (),
    ) -> Solution:
        """As `Client.solve`."""
        caller = self._caller(timeout, metadata)
        return await off_event_loop(
            self._pool, caller.scope, lambda: solve(caller, grid, route, table)
        )

    async def solve_table(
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
        """As `Client.solve_table`. Reading a lazy result blocks, so do that on a thread."""
        caller = self._caller(timeout, metadata)
        job = TableJob(caller, column, bool(route), keeps(errors), progress)
        return await off_event_loop(self._pool, caller.scope, lambda: job.run(table))

    async def solve_many(
        self,
        grids: Iterable[object],
        *,
        route: bool = False,
        errors: Errors = "raise",
        progress: bool = False,
        timeout: float | None = None,
        metadata: Metadata = (),
    ) -> Solutions:
        """As `Client.solve_many`."""
        caller = self._caller(timeout, metadata)
        work = partial(solve_all, caller, grids, route, keeps(errors), progress)
        return await off_event_loop(self._pool, caller.scope, work)

    def stream(
        self,
        grids: Iterable[object] | AsyncIterable[object],
        *,
        key: Key | None = None,
        ahead: int | None = None,
        route: bool = False,
        table: bool = False,
        errors: Errors = "raise",
        timeout: float | None = None,
        metadata: Metadata = (),
    ) -> AsyncStream:
        """As `Client.stream`. `grids` may also be an asynchronous iterable.

        Without `ahead`, an ordinary iterator is read on the event loop, so it should not block.
        """
        caller = self._caller(timeout, metadata)
        return AsyncStream(StreamJob(caller, grids, key, ahead, route, table, keeps(errors)))

    async def close(self) -> None:
        """As `Client.close`."""
        await on_new_thread(self._close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
