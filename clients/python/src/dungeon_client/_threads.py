"""Runs work on other threads, even while Python is exiting, when its own pools refuse any."""

import asyncio
import contextvars
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from ._scope import CTRL_C_SECONDS, Scope, on_main_thread

T = TypeVar("T")


class Pool:
    """Up to `size` threads, which last only while there is work. So it needs no closing."""

    def __init__(self, size: int) -> None:
        self._spare = size
        self._jobs: deque[tuple[Future[Any], Callable[[], object]]] = deque()
        self._lock = threading.Lock()

    def submit(self, work: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            self._jobs.append((future, partial(contextvars.copy_context().run, work)))
            if not self._spare:
                return future
            self._spare -= 1
        if not start(threading.Thread(target=self._work, name="dungeon-call")):
            self._work()
        return future

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._jobs:
                    self._spare += 1
                    return
                future, work = self._jobs.popleft()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except BaseException as failure:  # noqa: BLE001 (The future raises it.)
                    future.set_exception(failure)


def start(thread: threading.Thread) -> bool:
    """Whether it started. Python 3.12 starts none in an `atexit` handler."""
    try:
        thread.start()
    except RuntimeError:
        return False
    return True


def result_of(future: Future[T]) -> T:
    """As `future.result()`, but no Ctrl-C is missed."""
    while not future.done():
        with suppress(TimeoutError):
            future.exception(CTRL_C_SECONDS)
    return future.result()


def off_main_thread(scope: Scope, work: Callable[[], T]) -> T:
    """Keeps gRPC away from a Ctrl-C, which could leave the lock of a shared channel held."""
    if not on_main_thread():
        return work()
    try:
        return result_of(Pool(1).submit(work))
    except BaseException:
        scope.cancel()
        raise


async def off_event_loop(pool: Pool, scope: Scope, work: Callable[[], T]) -> T:
    """Runs the work in the pool. Cancelling the task cancels the scope."""
    scope.time_left()
    job = pool.submit(work)
    future = asyncio.wrap_future(job)
    try:
        # Work that has begun keeps its own deadline, but one that waits for a thread cannot.
        while not (job.running() or job.done()):
            await asyncio.wait([future], timeout=scope.time_left())
        return await future
    except BaseException:
        scope.cancel()
        future.cancel()
        raise


async def on_new_thread(work: Callable[[], T]) -> T:
    """Unlike `asyncio.to_thread`, it cannot be kept waiting by the program's other work."""
    return await asyncio.wrap_future(Pool(1).submit(work))
