"""The deadline and the cancellation of one use of a client, across all of its threads."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import grpc

from ._errors import failed

_LONGEST_WAIT = 365 * 24 * 3600  # Stands in for no limit, and fits every clock.

# The main thread waits no longer than this at a time. A Ctrl-C does not end a wait if it lands on
# another thread, or just before the wait begins, or after Polars has set SA_RESTART.
CTRL_C_SECONDS = 0.1


def on_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


class Scope:
    def __init__(self, timeout: float | None) -> None:
        self._timeout = timeout
        self.cancelled = False
        self._calls: set[grpc.RpcContext] = set()
        self.changed = threading.Condition()
        self.start_clock()

    def start_clock(self) -> None:
        """Counts the timeout from now."""
        self._deadline = math.inf if self._timeout is None else time.monotonic() + self._timeout

    def cancel(self) -> None:
        with self.changed:
            self.cancelled = True
            calls = list(self._calls)
            self.changed.notify_all()
        for call in calls:
            call.cancel()

    def time_left(self) -> float:
        """The seconds until the deadline. Raises if there are none, or after `cancel`."""
        if self.cancelled:
            raise failed(grpc.StatusCode.CANCELLED, "the client was closed")
        left = self._deadline - time.monotonic()
        if left <= 0:
            message = f"the timeout of {self._timeout} s has passed"
            raise failed(grpc.StatusCode.DEADLINE_EXCEEDED, message)
        return min(left, _LONGEST_WAIT)

    def wait_for(self, ready: Callable[[], object]) -> None:
        """Waits for something that is announced on `changed`, which the caller holds."""
        while True:
            left = self.time_left()
            if ready():
                return
            self._wait(left)

    def sleep(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        with self.changed:
            while (left := min(until - time.monotonic(), self.time_left())) > 0:
                self._wait(left)

    def _wait(self, seconds: float) -> None:
        if on_main_thread():
            seconds = min(seconds, CTRL_C_SECONDS)
        self.changed.wait(seconds)

    @contextmanager
    def owning(self, call: grpc.RpcContext) -> Iterator[None]:
        """Ends the call when the block is left or the scope is cancelled."""
        try:
            with self.changed:
                self._calls.add(call)
            self.time_left()
            yield
        finally:
            call.cancel()
            with self.changed:
                self._calls.discard(call)
