"""A call that is slow or queued is sent once, and a frozen server is still left."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from support import DUNGEON, Relay, failure

from dungeon_client import Client

STACK = np.full((20, 100, 100), -1, np.int8)
BANDS = np.full((1500, 1500), -1, np.int8)
LARGE_CALLS = {
    "SolveStack": lambda client: client.solve_many(STACK).min_health[-1] == 200,
    "SolveBatch": lambda client: next(client.stream([BANDS[:400]])).min_health == 1900,
    "Solve": lambda client: client.solve(BANDS[:400]).min_health == 1900,
    "SolveLarge": lambda client: client.solve(BANDS).min_health == 3000,
}


def test_a_job_on_a_slow_link_is_sent_once(start_server):
    """Its first call takes 2.8 s, which is more than `stall_timeout`."""
    grids = np.full((450, 100, 100), -1, np.int8)
    with (
        Relay(start_server(), rate=1_500_000) as link,
        Client(f"127.0.0.1:{link.port}", stall_timeout=2) as client,
    ):
        assert client.solve_many(grids).min_health.tolist() == [200] * 450
    assert grids.size < link.sent < 1.02 * grids.size


def test_a_link_that_is_too_slow_for_the_pings_gets_more_time(start_server):
    grids = np.full((100, 100, 100), -1, np.int8)
    with (
        Relay(start_server(), rate=600_000) as link,
        Client(f"127.0.0.1:{link.port}", stall_timeout=0.4, retry_for=10) as client,
    ):
        assert client.solve_many(grids).min_health.tolist() == [200] * 100


def test_a_full_link_is_not_taken_for_a_frozen_server(start_server):
    """A reply arrives while the link holds more requests than it carries in a ping's time."""
    grids = np.full((200, 100, 100), -1, np.int8)
    server = start_server()
    with (
        Relay(server, rate=500_000) as link,
        Client(f"127.0.0.1:{link.port}", stall_timeout=4) as client,
        ThreadPoolExecutor(5) as pool,
    ):
        jobs = pool.map(client.solve_many, np.split(grids, [10, 60, 110, 160]))
        assert sum(map(len, jobs)) == 200
    assert server.calls("SolveStack") == 5


def test_a_queued_call_is_sent_once(start_mock):
    calls = []

    def queue(request, context, real):
        calls.append(request)
        ended = threading.Event()
        context.add_callback(ended.set)
        ended.wait(1.5)
        return real(request)

    methods = "SolveStack", "SolveBatch", "Solve"
    address = start_mock(**dict.fromkeys(methods, queue))
    with Client(address, stall_timeout=1) as client, ThreadPoolExecutor(3) as pool:
        assert all(pool.map(lambda method: LARGE_CALLS[method](client), methods))
    assert len(calls) == 3


@pytest.mark.parametrize("listen", ["127.0.0.1:0", "unix:{}/socket"], ids=["tcp", "unix"])
@pytest.mark.parametrize("connected", [True, False], ids=["connected", "connecting"])
def test_a_large_call_leaves_a_frozen_server(start_server, tmp_path, connected, listen):
    server = start_server(f"--listen={listen.format(tmp_path)}")
    # The timeout is shorter than a large call's deadline, and than gRPC's own time to connect.
    settings = {"stall_timeout": 0.6, "retry_for": 0, "timeout": 12}
    with ExitStack() as stack, ThreadPoolExecutor(len(LARGE_CALLS)) as pool:
        clients = []
        for _ in LARGE_CALLS:
            options = {"grpc.use_local_subchannel_pool": 1}  # Each has its own connections.
            client = stack.enter_context(Client(server.address, options=options, **settings))
            if connected:
                client.solve_many([DUNGEON] * 2)
            else:  # It learns the limits, on a connection that large calls do not use.
                client.solve(DUNGEON)
            clients.append(client)
        server.freeze()
        for error in pool.map(failure, LARGE_CALLS.values(), clients):
            assert "the timeout of" not in error.message


def test_a_large_call_is_sent_again_if_only_pings_are_answered(start_mock, monkeypatch):
    """As they are by a proxy in front of a frozen server."""
    monkeypatch.setattr("dungeon_client._caller._LARGE_CALL_STALLS", 2)
    calls = []

    def lose_the_first(request, context, real):
        calls.append(request)
        ended = threading.Event()
        if len(calls) == 1 and context.add_callback(ended.set):
            ended.wait()
        return real(request)

    pings = {"grpc.keepalive_time_ms": 60_000}  # So that only the deadline can end the call.
    with Client(start_mock(SolveStack=lose_the_first), stall_timeout=0.5, options=pings) as client:
        assert LARGE_CALLS["SolveStack"](client)
    assert len(calls) == 2
