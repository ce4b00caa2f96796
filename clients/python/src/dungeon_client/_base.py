"""What the blocking and the asyncio client share: their settings, and what they own."""

import math
import os
import pickle
import sys
import threading
import weakref
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Self, Unpack

import grpc

from ._caller import Caller
from ._local import LocalServer, check_listening
from ._replicas import Replicas
from ._scope import Scope
from ._settings import Metadata, Settings, check_number, headers
from ._threads import Pool

_THREADS = 64  # They start as they are needed. Further calls wait their turn.


class BaseClient:
    def __init__(
        self,
        target: str | Sequence[str],
        *,
        credentials: grpc.ChannelCredentials | None = None,
        metadata: Metadata = (),
        timeout: float | None = None,
        retry_for: float = 60,
        stall_timeout: float = 10,
        concurrency: int = 4,
        options: Mapping[str, str | int] = {},
    ) -> None:
        """Connects when it is first used.

        Args:
            target: A gRPC target or a URL, such as "localhost:50051", "https://solver.example" or
                "unix:/run/dungeon", or a list of replicas. Every address of a name is used.
            credentials: Turns on TLS. See `grpc.ssl_channel_credentials`.
            metadata: Headers for every call.
            timeout: The seconds that a method may take in all, unless it is given its own.
            retry_for: The seconds for which a failing call is tried again.
            stall_timeout: The seconds after which a silent replica is given up for another.
            concurrency: The calls that one `solve_many` or `solve_table` has in flight.
            options: gRPC's channel arguments, which override the client's own.
        """
        _check_timeout(timeout)
        check_number("retry_for", retry_for, "0 or more seconds, or math.inf for no limit", 0)
        check_number("stall_timeout", stall_timeout, "seconds above 0", math.ulp(0))
        check_number("concurrency", concurrency, "1 or more", 1)
        if not isinstance(options, Mapping):
            raise TypeError(f"options is {options!r}; expected a dictionary")
        if not isinstance(credentials, grpc.ChannelCredentials | None):
            raise TypeError("credentials must come from gRPC, as from ssl_channel_credentials()")
        self._target = target
        self._credentials = credentials
        self._options = dict(options)
        self._metadata = headers(metadata)
        self._timeout = timeout
        self._retry_for = retry_for
        self._stall_timeout = stall_timeout
        self._concurrency = int(min(concurrency, sys.maxsize))
        self._local_socket: str | None = None

        self._replicas = Replicas(target, credentials, self._options)
        self._pool = Pool(_THREADS)
        self._lock = threading.Lock()
        # A WeakSet's callback is Python code, in which a Ctrl-C would be ignored.
        self._scopes: set[weakref.ref[Scope]] = set()
        self._closed = False
        self._pid = os.getpid()
        self._owned = ExitStack()
        self._owned.callback(self._replicas.close)

    @classmethod
    def local(cls, *flags: str, **settings: Unpack[Settings]) -> Self:
        """Starts dungeon-server with these flags, on a private socket, until `close`."""
        with ExitStack() as stack:
            server = LocalServer(flags)
            stack.callback(server.close)
            client = cls(server.target, **settings)
            client._local_socket = server.path
            client._replicas.check = server.check
            client._owned.push(stack.pop_all())
        return client

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy connects again from the settings. A local server stays with the original."""
        if self._credentials is not None:
            raise pickle.PicklingError(
                "a client with TLS credentials cannot be pickled, since gRPC's credentials cannot; "
                "make the client inside the function that runs in each process"
            )
        settings = Settings(
            metadata=self._metadata,
            timeout=self._timeout,
            retry_for=self._retry_for,
            stall_timeout=self._stall_timeout,
            concurrency=self._concurrency,
            options=self._options,
        )
        connect = partial(type(self), self._target, **settings)
        return connect, (), self._local_socket  # pickle calls `__setstate__` unless that is None.

    def __setstate__(self, local_socket: str) -> None:
        self._local_socket = local_socket
        self._replicas.check = partial(check_listening, local_socket)

    def _caller(self, timeout: float | None, metadata: Metadata) -> Caller:
        if os.getpid() != self._pid:  # gRPC's channels do not survive a fork.
            raise RuntimeError("the client was made before a fork; make one in each process")
        _check_timeout(timeout)
        own = () if metadata == () else headers(metadata)
        scope = Scope(self._timeout if timeout is None else timeout)
        with self._lock:
            if self._closed:
                raise ValueError(
                    "the client is closed; read streams and lazy tables before you close it"
                )
            self._scopes.add(weakref.ref(scope, self._scopes.discard))
        return Caller(
            self._replicas,
            scope,
            self._metadata + own,
            self._retry_for,
            self._stall_timeout,
            self._concurrency,
            renew=partial(self._caller, timeout, own),
        )

    def _close(self) -> None:
        if os.getpid() != self._pid:  # The connections and the server are the parent's.
            return
        with self._lock:
            self._closed = True
            scopes = [reference() for reference in self._scopes.copy()]
        for scope in scopes:
            if scope:
                scope.cancel()
        self._owned.close()


def _check_timeout(timeout: float | None) -> None:
    if timeout is not None:  # One that is below 0 has passed.
        check_number("timeout", timeout, "seconds or None", -math.inf)
