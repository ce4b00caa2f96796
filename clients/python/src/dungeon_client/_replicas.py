"""The channels to each replica, and the choice between replicas."""

import enum
import functools
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import grpc

from . import _target
from ._errors import failed
from ._threads import start
from ._wire import pb

_CLOSE_SECONDS = 1
_SHORTEST_AVOIDANCE = 1
_LONGEST_AVOIDANCE = 120


class Lane(enum.IntEnum):
    """Which of a replica's channels a call takes.

    A small `solve` blocks in gRPC on the caller's thread, which is the cheapest way to call. Its
    deadline would wait for a large write on the same connection, so it has another. On the main
    thread it also has its own channel, whose lock a Ctrl-C may leave held.
    """

    SHARED = 0
    SMALL = 1
    SMALL_ON_MAIN_THREAD = 2


class Channel:
    """Keeps gRPC's callable for each method, since making one costs a tenth of a small call."""

    def __init__(self, channel: grpc.Channel, is_unix: bool) -> None:
        self.close = channel.close
        self.is_unix = is_unix

        @functools.cache
        def method(kind: str, name: str) -> Any:
            parse = getattr(pb, f"{name}Response").FromString
            return getattr(channel, kind)(f"/dungeon.v1.DungeonService/{name}", None, parse)

        self.method = method


@dataclass
class Replica:
    target: str
    # gRPC fixes the timing of pings when a channel opens, so each patience has its own.
    channels: dict[tuple[Lane, float], Channel] = field(default_factory=dict)
    open_calls: int = 0
    last_used: int = 0
    avoid_until: float = 0

    def rank(self, now: float) -> tuple[float, int, int]:
        """The lowest is used next: first by how soon it may be, then by load, and then in turn."""
        return max(self.avoid_until, now), self.open_calls, self.last_used

    def avoid(self, wasted: float) -> None:
        """Prefers the others for ten times as long as the failed call took, within limits."""
        seconds = min(max(10 * wasted, _SHORTEST_AVOIDANCE), _LONGEST_AVOIDANCE)
        self.avoid_until = time.monotonic() + seconds


class Replicas:
    def __init__(
        self,
        target: str | Sequence[str],
        credentials: grpc.ChannelCredentials | None,
        options: Mapping[str, str | int],
    ) -> None:
        targets, self._credentials = _target.parse(target, credentials)
        self._replicas = [Replica(target) for target in targets]
        self._options = options
        self._lock = threading.Lock()
        self._uses = 0
        self._closed = False
        self.limits: Any = None  # The strictest that are known, once a replica has been asked.
        self.check: Callable[[], None] = lambda: None  # Raises if no retry could succeed.

    def borrow(self, lane: Lane, patience: float) -> tuple[Replica, Channel]:
        """The least busy of the replicas that have not failed lately, and its channel.

        The channel drops a connection that is silent for `patience` seconds.
        """
        now = time.monotonic()
        with self._lock:
            if self._closed:
                raise failed(grpc.StatusCode.CANCELLED, "the client was closed")
            replica = min(self._replicas, key=lambda replica: replica.rank(now))
            if (lane, patience) not in replica.channels:
                channel = self._open(replica.target, lane, patience)
                replica.channels[lane, patience] = Channel(channel, _target.is_unix(replica.target))
            self._uses += 1
            replica.last_used = self._uses
            replica.open_calls += 1
            return replica, replica.channels[lane, patience]

    def give_back(self, replica: Replica) -> None:
        with self._lock:
            replica.open_calls -= 1

    def close_main_thread_channels(self) -> None:
        """For the main thread once it has been interrupted, since it may still hold their locks."""
        for replica in self._replicas:
            with self._lock:
                keys = [key for key in replica.channels if key[0] == Lane.SMALL_ON_MAIN_THREAD]
                channels = [replica.channels.pop(key) for key in keys]
            for channel in channels:
                channel.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            channels = [channel for r in self._replicas for channel in r.channels.values()]
        # gRPC's close waits for a write under way, which a frozen server may never take.
        closers = [threading.Thread(target=channel.close, daemon=True) for channel in channels]
        started = [closer for closer in closers if start(closer)]
        for closer in started:
            closer.join(_CLOSE_SECONDS)

    def _open(self, target: str, lane: Lane, patience: float) -> grpc.Channel:
        monkey = sys.modules.get("gevent.monkey")
        if monkey and monkey.is_module_patched("threading"):
            from grpc.experimental.gevent import init_gevent

            init_gevent()  # Or else a call blocks the greenlets that it is waiting for.
        options = _target.channel_options(target, patience) | dict(self._options)
        # Channels share a connection only if their options are equal.
        options["dungeon.small_calls"] = int(lane != Lane.SHARED)
        if self._credentials is None:
            return grpc.insecure_channel(target, list(options.items()))
        return grpc.secure_channel(target, self._credentials, list(options.items()))
