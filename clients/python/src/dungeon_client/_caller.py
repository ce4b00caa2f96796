"""Makes calls, and repeats those that fail for a passing cause."""

from __future__ import annotations

import logging
import math
import random
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import grpc

from ._errors import DungeonError, failed
from ._replicas import Channel, Lane, Replicas
from ._scope import Scope
from ._settings import Headers
from ._threads import off_main_thread
from ._wire import MESSAGE_BYTES, STACK_BYTES, bad_reply, pb, read_status

log = logging.getLogger("dungeon_client")

T = TypeVar("T")

_FIRST_BACKOFF = 0.02
_LONGEST_BACKOFF = 2.0
_WARN_AT_ATTEMPT = 6  # After about a second, so that a program does not hang in silence.
_SMALL_BYTES = 64 << 10  # A request of this size is quick to send, and never waits for memory.
_LARGE_CALL_STALLS = 30  # A large call's deadline, as a multiple of a small one's.

# A broken connection may look like any of these. The service's own errors have other reasons.
_TRANSIENT_REASONS = {"UNKNOWN", "CANCELLED", "INTERNAL"}
_TRANSIENT_CODES = {grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED}
_SPLITTING_LIMITS = {
    "max_message_bytes",
    "max_items_per_message",
    "max_stack_grids",
    "max_stack_moves",
}


class SendLess(Exception):
    """A stack may have failed for its size. Cut it again, to the lowered `stack_bytes`."""


class _Backoff:
    """The delays between the attempts of one call, until `retry_for` seconds of failure."""

    def __init__(self, retry_for: float) -> None:
        self.failures = 0
        self._retry_for = retry_for
        self._give_up_at = math.inf
        self._longest_delay = _FIRST_BACKOFF

    def after_failure(self, pushback: float | None) -> float | None:
        """The seconds to wait, or None to give up. `pushback` is the server's own choice."""
        now = time.monotonic()
        self.failures += 1
        if self.failures == 1:
            self._give_up_at = now + self._retry_for
        delay = self._longest_delay * random.uniform(0.5, 1) if pushback is None else pushback
        self._longest_delay = min(2 * self._longest_delay, _LONGEST_BACKOFF)
        return delay if now + delay < self._give_up_at else None


@dataclass
class Caller:
    """Makes the calls of one use of a client, such as one `solve_many`."""

    replicas: Replicas
    scope: Scope
    metadata: Headers
    retry_for: float
    stall_timeout: float
    concurrency: int
    renew: Callable[[], Caller]  # For a lazy table, whose timeout runs from when it is read.
    lane: Lane = Lane.SHARED
    # Lowered for this job alone, unlike a server's limit, since the cause is only a guess.
    stack_bytes: int = STACK_BYTES

    def limits(self) -> Any:
        if self.replicas.limits is None:
            self.replicas.limits = self.unary("GetInfo", b"").limits
        return self.replicas.limits

    def unary(self, method: str, request: bytes) -> Any:
        def attempt(channel: Channel, patience: float) -> list[Any]:
            if self.lane == Lane.SHARED:
                return list(self._replies(channel, patience, method, request))
            # A small call blocks in gRPC, which is quicker but cannot be cancelled.
            call = channel.method("unary_unary", method)
            reply = call(request, min(patience, self.scope.time_left()), self.metadata or None)
            return [] if reply is None else [reply]

        can_split = method == "SolveStack" and len(request) > MESSAGE_BYTES
        replies = self._retry(attempt, self.lane, can_split)
        if len(replies) != 1:
            raise bad_reply(f"{len(replies)} replies to {method}")
        return replies[0]

    def batch(self, request: bytes) -> list[Any]:
        """The results of one SolveBatch call: only the first ones, if it broke after them."""

        def attempt(channel: Channel, patience: float) -> list[Any]:
            results: list[Any] = []
            try:
                for reply in self._replies(channel, patience, "SolveBatch", request):
                    results += reply.results
            except grpc.RpcError:
                if not results:
                    raise
            return results

        return self._retry(attempt)

    def upload(self, bands: Callable[[], Iterable[bytes]]) -> Any:
        """Calls SolveLarge, which may take any time so long as bands keep going out."""

        def attempt(channel: Channel, patience: float) -> Any:
            patience = _patience_for_large(channel, patience)
            last_sent = time.monotonic()

            def requests() -> Iterator[bytes]:
                nonlocal last_sent
                for band in bands():
                    last_sent = time.monotonic()
                    yield band

            method = channel.method("stream_unary", "SolveLarge")
            call = method.future(requests(), self.scope.time_left(), self.metadata)
            with self.scope.owning(call):
                while (left := last_sent + patience - time.monotonic()) > 0:
                    try:
                        return call.result(min(left, self.scope.time_left()))
                    except (grpc.FutureTimeoutError, grpc.FutureCancelledError):
                        self.scope.time_left()
            raise TimeoutError(f"the upload made no progress for {patience} s")

        return off_main_thread(self.scope, lambda: self._retry(attempt))

    def _replies(
        self, channel: Channel, patience: float, name: str, request: bytes
    ) -> Iterator[Any]:
        if len(request) > _SMALL_BYTES:
            patience = _patience_for_large(channel, patience)
        # A call with one request is the same on the wire whatever its kind. Unlike a blocking
        # unary call, this kind can be cancelled from another thread.
        method = channel.method("unary_stream", name)
        call = method(request, min(patience, self.scope.time_left()), self.metadata)
        with self.scope.owning(call):
            yield from call

    def _retry(
        self,
        attempt: Callable[[Channel, float], T],
        lane: Lane = Lane.SHARED,
        can_split: bool = False,
    ) -> T:
        """`attempt` gets a channel, and the seconds of silence that it should put up with.

        With `can_split`, a failure that may be due to the request's size raises `SendLess`.
        """
        patience = self.stall_timeout
        backoff = _Backoff(self.retry_for)
        while True:
            self.scope.time_left()
            started = time.monotonic()
            replica, channel = self.replicas.borrow(lane, patience)
            try:
                return attempt(channel, patience)
            except (grpc.RpcError, TimeoutError) as failure:
                error, pushback = _read_failure(failure)
            except ValueError:  # As gRPC reports a channel that another thread has just closed.
                self.scope.time_left()
                raise
            finally:
                self.replicas.give_back(replica)

            send_less = can_split and pushback is None and _may_be_due_to_size(error)
            if not (send_less or _is_transient(error)):
                self._learn_limit(error)
                raise error
            if _is_bare(error) and not self.scope.cancelled:
                self.replicas.check()
            with _naming_last_attempt(error):
                self.scope.time_left()  # The replica is not to blame if the scope has ended.
            wasted = time.monotonic() - started
            replica.avoid(wasted)
            if send_less:
                log.info("sending smaller stacks after %s", error)
                self.stack_bytes = MESSAGE_BYTES
                raise SendLess

            delay = backoff.after_failure(pushback)
            if delay is None:
                raise error
            level = logging.WARNING if backoff.failures == _WARN_AT_ATTEMPT else logging.INFO
            log.log(level, "trying again after %s", error)
            with _naming_last_attempt(error):
                self.scope.sleep(delay)
            # If it lasted long enough to miss a ping or its deadline, the replica or the link may
            # only be slow.
            if _is_bare(error) and wasted >= patience / 2:
                patience *= 2

    def _learn_limit(self, error: DungeonError) -> None:
        """Lowers a limit when the replica that reported it was not the strictest."""
        name = error.metadata.get("limit")
        known = self.replicas.limits
        if name in _SPLITTING_LIMITS and known is not None:
            lowered = pb.Limits()
            lowered.CopyFrom(known)
            setattr(lowered, name, min(getattr(known, name), int(error.metadata["max"])))
            self.replicas.limits = lowered


@contextmanager
def _naming_last_attempt(error: DungeonError) -> Iterator[None]:
    """If the scope ends within the block, its error also tells why the last attempt failed."""
    try:
        yield
    except DungeonError as end:
        raise failed(end.code, f"{end.message}; the last attempt gave {error}") from None


def _patience_for_large(channel: Channel, patience: float) -> float:
    """How long to wait for a call that may be on a slow link, or in the server's queue.

    Sending it again would help in neither case, so it is left to the channel's pings to find a
    frozen server. The deadline remains for a proxy that answers pings in the server's place.
    """
    if channel.is_unix:  # A frozen server's socket fills up, and then takes no ping.
        return patience
    return _LARGE_CALL_STALLS * patience


def _is_transient(error: DungeonError) -> bool:
    return error.code in _TRANSIENT_CODES or error.reason in _TRANSIENT_REASONS


def _is_bare(error: DungeonError) -> bool:
    """Whether it came from gRPC or a proxy. The service gives a reason with each of its errors."""
    return error.reason == error.code.name


def _may_be_due_to_size(error: DungeonError) -> bool:
    """Proxies differ on the status that they give to a message past their limit."""
    return _is_bare(error) and error.code != grpc.StatusCode.UNAVAILABLE


def _read_failure(failure: Any) -> tuple[DungeonError, float | None]:
    """The error, and the seconds that the server asked to be left alone, if it did."""
    if isinstance(failure, TimeoutError):
        return failed(grpc.StatusCode.DEADLINE_EXCEEDED, str(failure)), None
    trailers = dict(failure.trailing_metadata() or ())
    details = trailers.get("grpc-status-details-bin", b"")
    error = read_status(failure.code(), failure.details() or "", details)
    pushback = trailers.get("grpc-retry-pushback-ms")
    if pushback is None:
        return error, None
    # A value that is no delay means that the call must not be repeated (gRFC A6).
    return error, int(pushback) / 1000 if pushback.isdecimal() else math.inf
