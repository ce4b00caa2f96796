"""Makes a Polars LazyFrame whose rows are solved when a query reads them."""

import atexit
import re
import threading
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import wait
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from queue import SimpleQueue
from typing import Any, Self, TypeAlias

import polars as pl

from ._caller import Caller
from ._scope import CTRL_C_SECONDS, Scope
from ._threads import Pool, start
from ._wire import STACK_BYTES

# Gives one run of a query the function that adds the answers to each part of the frame.
Solving: TypeAlias = Callable[[Caller], AbstractContextManager[Callable[[Any], Any]]]

# Older releases panic on some queries, or hide a DungeonError inside their own error.
OLDEST_POLARS = "2.0.0"

_PART_ROWS = 4096  # Polars counts a part in rows, so this bounds the memory for large grids.
_JOINED_BYTES = STACK_BYTES // 2  # Two parts below this size still fit one call.
_EXIT_SECONDS = 1  # Polars may also drop a source without closing it.

_running_sources: dict[Scope, threading.Event] = {}


def check_version() -> None:
    if _version_numbers(pl.__version__) < _version_numbers(OLDEST_POLARS):
        raise ImportError(
            f"solve_table needs Polars {OLDEST_POLARS} or later for a LazyFrame, and this is "
            f"{pl.__version__}; upgrade Polars, or collect the frame first"
        )


def solved_frame(
    frame: Any, schema: Mapping[str, Any], renew: Callable[[], Caller], solving: Solving
) -> Any:
    """`schema` is the result's. Each query that reads it gets a caller of its own from `renew`."""
    from polars.io.plugins import register_io_source  # An older Polars may not have it.

    no_rows = pl.DataFrame(schema=schema)

    def parts(columns: Any, predicate: Any, rows: int | None) -> Generator[Any, None, None]:
        wanted = frame if rows is None else frame.head(rows)
        nothing = _select(no_rows, columns)
        caller = renew()
        with _ended_before_exit(caller.scope), solving(caller) as solve_part:
            for part in _joined(wanted.collect_batches(chunk_size=_PART_ROWS)):
                if part is None:
                    yield nothing  # Polars acts on a Ctrl-C only when its source yields.
                    continue
                solved = yield from _interruptibly(caller.scope, partial(solve_part, part), nothing)
                if predicate is not None:
                    solved = solved.filter(predicate)
                yield _select(solved, columns)

    # Unlike an expression, a source sees its rows in order, and knows when they have ended.
    def source(columns: Any, predicate: Any, rows: int | None, _: object) -> Iterator[Any]:
        return _ClosedOnThread(parts(columns, predicate, rows))

    return register_io_source(source, schema=schema)


class _ClosedOnThread:
    """Stands for a generator, which another thread closes once this has been dropped.

    After a Ctrl-C, Polars drops its source on the main thread before Python has raised its own
    KeyboardInterrupt. That would land in the generator's clean-up, and cut it short.
    """

    def __init__(self, generator: Generator[Any, None, None]) -> None:
        self._generator = generator
        dropped: SimpleQueue[object] = SimpleQueue()
        reference = weakref.ref(self, dropped.put)  # This callback runs no Python code.

        def close(_keep_alive: object) -> None:
            dropped.get()
            generator.close()

        start(threading.Thread(target=close, args=[reference], name="dungeon-polars", daemon=True))

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        return next(self._generator)


def _joined(parts: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame | None]:
    """Joins small parts, since each would cost a call. Yields None for a part that it holds back.

    The size starts at one part and doubles, so a query that needs only a few rows gets them soon.
    """
    held: list[pl.DataFrame] = []
    held_bytes = 0.0
    enough_bytes = 0.0
    for part in parts:
        held.append(part)
        held_bytes += part.estimated_size()
        if held_bytes < enough_bytes:
            yield None
            continue
        yield pl.concat(held)
        enough_bytes = min(2 * held_bytes, _JOINED_BYTES)
        held = []
        held_bytes = 0
    if held:
        yield pl.concat(held)


def _interruptibly(
    scope: Scope, work: Callable[[], Any], no_rows: Any
) -> Generator[Any, None, Any]:
    """Returns what the work does. A call may wait for minutes, so it yields `no_rows` meanwhile."""
    future = Pool(1).submit(work)
    try:
        while not wait([future], CTRL_C_SECONDS).done:
            yield no_rows
    except BaseException:
        scope.cancel()
        wait([future], _EXIT_SECONDS)
        raise
    return future.result()


def _select(part: Any, columns: list[str] | None) -> Any:
    if columns is None:
        return part
    if not columns:  # The query needs only the number of rows, which indexing would lose.
        return pl.DataFrame(height=part.height)
    return part[:, columns]  # `select` would read a name such as "*" as a pattern.


@contextmanager
def _ended_before_exit(scope: Scope) -> Iterator[None]:
    """Polars reads on after a query such as `head` has returned, and aborts if Python then ends."""
    _running_sources[scope] = threading.Event()
    try:
        yield
    finally:
        _running_sources.pop(scope).set()


@atexit.register
def _end_running_sources() -> None:
    for scope, ended in _running_sources.copy().items():
        scope.cancel()
        ended.wait(_EXIT_SECONDS)


def _version_numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
