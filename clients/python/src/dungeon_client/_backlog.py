"""The items that a stream has taken from its source and not yet yielded."""

import asyncio
import contextvars
import itertools
import logging
import threading
import time
from collections.abc import AsyncIterable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from ._errors import DungeonError, invalid
from ._grid import Cells, as_array, is_small, pack
from ._scope import Scope
from ._threads import on_new_thread
from ._wire import HEADER_BYTES, MESSAGE_BYTES

log = logging.getLogger("dungeon_client")

Key: TypeAlias = Callable[[Any], object]

_AHEAD_BYTES = 2 * MESSAGE_BYTES  # One message to send, and one to fill meanwhile.
_TURN_SECONDS = 0.001  # The longest that a source which never awaits holds the event loop.
_LAST_READ_SECONDS = 1  # How long closing waits for a read that is blocked in the source.


class Backlog:
    """It takes an item only while a result is wanted, so a loop that has ended takes none.

    The source is read in one of three ways: by `take_one` on the caller's thread, by a thread, or
    by a task on the event loop.
    """

    def __init__(self, scope: Scope, key: Key | None, ahead: int) -> None:
        self.key = key
        self.ahead = ahead
        self.items: list[Any] = []
        self._scope = scope
        self._grids: list[Cells | DungeonError] = []  # The last item may not have one yet.
        self._bytes = 0
        self._wanted = False
        self._ended = False
        self._closed = False
        self._failure: BaseException | None = None
        self._thread: threading.Thread | None = None

    def take_one(self, source: Iterator[object]) -> bool:
        """Takes an item into the empty backlog, and says whether the source had one."""
        self._scope.time_left()
        self.items.extend(itertools.islice(source, 1))  # One step, which no Ctrl-C can split.
        if not self.items:
            return False
        self._add(self._grid_of(self.items[0]))
        return True

    def read_on_thread(self, source: Iterator[object]) -> None:
        read = partial(contextvars.copy_context().run, self._read, source)
        thread = threading.Thread(target=read, name="dungeon-stream", daemon=True)
        thread.start()
        self._thread = thread

    async def read_on_loop(self, source: AsyncIterable[object], asked: asyncio.Event) -> None:
        """Runs as a task. The stream sets `asked` whenever it begins to want a result."""
        turn_ends = 0.0
        try:
            await self._await_turn(asked)
            async for item in source:
                self.items.append(item)
                grid = self._grid_of(item)
                if is_small(grid):  # Handing it to a thread would cost more than packing it.
                    self._add(grid)
                else:
                    await on_new_thread(partial(self._add, grid))
                if time.monotonic() > turn_ends:
                    await asyncio.sleep(0)
                    turn_ends = time.monotonic() + _TURN_SECONDS
                await self._await_turn(asked)
        except BaseException as failure:  # noqa: BLE001 (`peek` raises it.)
            self._failure = failure
        self._end()

    @contextmanager
    def wanting(self) -> Iterator[None]:
        """Lets the thread or the task take items until the block is left."""
        try:
            with self._scope.changed:
                self._bytes = sum(map(_size, self._grids))
                self._wanted = True
                self._scope.changed.notify_all()
            yield
        finally:
            self._wanted = False

    def peek(self) -> list[Cells | DungeonError]:
        """Waits for grids. Once all are dropped, raises what the source did or returns none."""
        with self._scope.changed:
            self._scope.wait_for(lambda: self._grids or self._ended)
            if self._failure and not self._grids:
                raise self._failure
            return self._grids.copy()

    def drop_first(self) -> None:
        del self._grids[0], self.items[0]

    def close(self) -> None:
        """Stops reading, and leaves `items` as the source gave them."""
        self._scope.cancel()
        if self._thread:
            self._thread.join(_LAST_READ_SECONDS)
        if not self._closed and self.ahead and not self.key:
            self._restore_arrays()
        self._closed = True

    def _restore_arrays(self) -> None:
        """A source may fill one array again and again, so only the copies hold what it gave."""
        for index, (item, grid) in enumerate(zip(self.items, self._grids, strict=False)):
            if isinstance(item, np.ndarray) and isinstance(grid, np.ndarray):
                self.items[index] = np.array(grid, item.dtype)

    def _read(self, source: Iterator[object]) -> None:
        try:
            self._wait_turn()
            for item in source:
                self.items.append(item)
                if self._closed:
                    log.warning("a closed stream's source gave an item; it is last in `unanswered`")
                self._add(self._grid_of(item))
                self._wait_turn()
        except BaseException as failure:  # noqa: BLE001 (`peek` raises it.)
            self._failure = failure
        self._end()

    def _wait_turn(self) -> None:
        with self._scope.changed:
            self._scope.wait_for(self._may_take)

    async def _await_turn(self, asked: asyncio.Event) -> None:
        while True:
            self._scope.time_left()  # The source may have swallowed the task's cancellation.
            if self._may_take():
                return
            asked.clear()
            await asked.wait()

    def _may_take(self) -> bool:
        return self._wanted and len(self.items) <= self.ahead and self._bytes < _AHEAD_BYTES

    def _grid_of(self, item: object) -> object:
        """The item's grid, or the error that takes its place if `key` fails."""
        if not self.key:
            return item
        try:
            return self.key(item)
        except Exception as cause:  # noqa: BLE001 (It is this item's error.)
            error = invalid("MALFORMED_INPUT", f"key raised {type(cause).__name__}: {cause}")
            error.__cause__ = cause
            return error

    def _add(self, grid: object) -> None:
        packed = grid if isinstance(grid, DungeonError) else _packed_copy(grid)
        with self._scope.changed:
            self._grids.append(packed)
            self._bytes += _size(packed)
            self._scope.changed.notify_all()

    def _end(self) -> None:
        with self._scope.changed:
            self._ended = True
            self._scope.changed.notify_all()


def _packed_copy(grid: object) -> Cells | DungeonError:
    """It is copied because the source may fill its array again."""
    try:
        return pack(as_array(grid, json_text=True)).copy()
    except DungeonError as error:
        return error


def _size(grid: Cells | DungeonError) -> int:
    """The bytes that it will take in a message."""
    return HEADER_BYTES + (0 if isinstance(grid, DungeonError) else grid.nbytes)
