"""Solves grids as they come.

By default each grid of an iterator is taken and solved alone. A source that may be read ahead fills
a backlog, and whatever that holds goes out as one short SolveBatch call. A quick source thus fills
its messages, a slow one keeps no call open, and every call may go to another replica.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Generator, Iterator
from typing import Any, Self

import numpy as np

from ._backlog import Backlog, Key
from ._caller import Caller
from ._errors import DungeonError, at_index
from ._input import is_collection, iterate, refuse_tables
from ._results import Result, Solution
from ._settings import check_number
from ._solve import Outcome, solve_alone, solve_first
from ._threads import Pool, off_event_loop, off_main_thread, on_new_thread

_COLLECTION_AHEAD = 2000  # Enough to hide the cost of a call, even for the smallest grids.


class StreamJob:
    """The work behind a `Stream` or an `AsyncStream`."""

    def __init__(
        self,
        caller: Caller,
        source: Any,
        key: Key | None,
        ahead: int | None,
        route: bool,
        table: bool,
        keep: bool,
    ) -> None:
        refuse_tables(source)
        if not (key is None or callable(key)):
            raise TypeError(f"key is {key!r}; expected a function that gives an item's grid")
        if ahead is None:
            ahead = _COLLECTION_AHEAD if is_collection(source) else 0
        check_number("ahead", ahead, "0 or more items", 0)

        self.backlog = Backlog(caller.scope, key, ahead)
        self._caller = caller
        self._source: Any = np.asarray(source) if isinstance(source, memoryview) else source
        self._route = route
        self._table = table
        self._keep = keep
        self._answered = 0

    def results(self) -> Generator[Result, None, None]:
        """The caller drops each result's item from the backlog before it asks for the next."""
        self._caller.scope.start_clock()
        source = iterate(self._source)
        if self.backlog.ahead:
            yield from self._reading_ahead(source)
        else:
            yield from self._one_by_one(source)

    async def async_results(self) -> AsyncGenerator[Result, None]:
        """As `results`."""
        scope = self._caller.scope
        scope.start_clock()
        pool = Pool(1)  # An idle stream must not hold one of the client's threads.
        asked = asyncio.Event()
        task = self._start_reading(asked)
        try:
            while True:
                with self.backlog.wanting():
                    asked.set()
                    results = await off_event_loop(pool, scope, self._next_results)
                if not results:
                    return
                for result in results:
                    yield result
        finally:
            scope.cancel()
            if task:
                task.cancel()
                await asyncio.wait([task])

    def _one_by_one(self, source: Iterator[object]) -> Iterator[Result]:
        while self.backlog.take_one(source):
            (grid,) = self.backlog.peek()
            yield from self._as_results([solve_alone(self._caller, grid, self._route, self._table)])

    def _reading_ahead(self, source: Iterator[object]) -> Iterator[Result]:
        scope = self._caller.scope
        try:
            self.backlog.read_on_thread(source)
            while True:
                with self.backlog.wanting():
                    results = off_main_thread(scope, self._next_results)
                if not results:
                    return
                yield from results
        finally:
            scope.cancel()  # It ends the thread of a stream that is dropped without being closed.

    def _start_reading(self, asked: asyncio.Event) -> asyncio.Task[None] | None:
        """Gives the task that reads the source, unless a thread does."""
        source = self._source
        if not isinstance(source, AsyncIterable):
            if self.backlog.ahead:
                self.backlog.read_on_thread(iterate(source))
                return None
            source = _as_asynchronous(iterate(source))
        return asyncio.create_task(self.backlog.read_on_loop(source, asked))

    def _next_results(self) -> list[Result]:
        """Waits for the next one or more results. There are none once the source has ended."""
        waiting = self.backlog.peek()
        return self._as_results(solve_first(self._caller, waiting, self._route, self._table))

    def _as_results(self, outcomes: list[Outcome]) -> list[Result]:
        """Pairs the outcomes with the backlog's first items."""
        results = []
        for position, outcome in enumerate(outcomes):
            index = self._answered + position
            item = self.backlog.items[position] if self.backlog.key else None
            if isinstance(outcome, Solution):
                results.append(_solved(index, outcome, item))
            elif self._keep:
                results.append(Result(index, error=at_index(outcome, index), item=item))
            elif results:
                break  # They are yielded before the error is raised.
            else:
                raise at_index(outcome, index)
        self._answered += len(results)
        return results


class Stream:
    """The results of `Client.stream`. Leaving a `with` block closes it, as does any error.

    Attributes:
        unanswered: The items that were taken from the source and not yielded, in order.
    """

    def __init__(self, job: StreamJob) -> None:
        self.unanswered = job.backlog.items
        self._backlog = job.backlog
        self._results = job.results()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Result:
        try:
            result = next(self._results)
            self._backlog.drop_first()  # Last, so that a Ctrl-C leaves the item in `unanswered`.
            return result
        except BaseException as failure:
            _hand_over(self.unanswered, failure)
            self.close()
            raise

    def close(self) -> None:
        """Ends the stream, which then begins no further read of its source."""
        self._results.close()
        self._backlog.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncStream:
    """`Stream` for `async for` and `async with`. Cancelling a wait for a result closes it."""

    def __init__(self, job: StreamJob) -> None:
        self.unanswered = job.backlog.items
        self._backlog = job.backlog
        self._results = job.async_results()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Result:
        try:
            result = await anext(self._results)
            self._backlog.drop_first()
            return result
        except BaseException as failure:
            _hand_over(self.unanswered, failure)
            await self.aclose()
            raise

    async def aclose(self) -> None:
        """As `Stream.close`."""
        await self._results.aclose()
        await on_new_thread(self._backlog.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


def _solved(index: int, solution: Solution, item: object) -> Result:
    return Result(
        index, solution.min_health, solution.moves, solution.health, solution.table, item=item
    )


def _hand_over(unanswered: list[Any], failure: BaseException) -> None:
    # If the source is another stream, the error may be that one's, and hold its items already.
    if isinstance(failure, DungeonError) and not failure.unanswered:
        failure.unanswered = unanswered


async def _as_asynchronous(source: Iterator[object]) -> AsyncIterator[object]:
    for item in source:
        yield item
