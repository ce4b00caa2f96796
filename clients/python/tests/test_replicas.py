"""Replicas that die, drain, freeze or refuse."""

import socket
import time

import grpc
import numpy as np
import pytest
from support import DUNGEON, Server, failure, refuse, target

from dungeon_client import Client

FAULTS = [Server.kill, Server.drain, Server.freeze]
COUNT = 240


def levels(midway=lambda: None):
    """About 24 messages of grids, whose answers count up from 1."""
    for n in range(COUNT):
        if n == COUNT // 2:
            midway()
        grid = np.zeros((300, 300 + n % 3), np.int8)
        grid[0, :2] = -(n // 2), -(n - n // 2)
        grid[1, 0] = -(n - n // 2)
        yield grid


def by_stacks(client, grids):
    return client.solve_many(grids).min_health.tolist()


def by_stream(client, grids):
    return [result.min_health for result in client.stream(grids, ahead=20)]


@pytest.mark.parametrize("solve", [by_stacks, by_stream])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_job_outlives_a_replica(start_server, solve, fault):
    survivor, victim = start_server(), start_server()

    def midway():
        assert survivor.metric("dungeon_grids_total") and victim.metric("dungeon_grids_total")
        fault(victim)

    with Client([victim.address, survivor.address], stall_timeout=1, timeout=120) as client:
        assert solve(client, levels(midway)) == list(range(1, COUNT + 1))


@pytest.mark.parametrize("fault", FAULTS)
def test_a_job_outlives_one_address_of_a_name(start_server, monkeypatch, fault):
    # Left whole, the list is resolved by gRPC to several addresses, as a name is.
    monkeypatch.setattr("dungeon_client._target._expand", list)
    survivor, victim = start_server(), start_server()
    options = {"grpc.default_authority": "localhost", "grpc.enable_http_proxy": 0}

    def midway():
        assert survivor.calls("SolveStack") and victim.calls("SolveStack")
        fault(victim)

    with Client(target(victim, survivor), stall_timeout=1, timeout=120, options=options) as client:
        assert by_stacks(client, levels(midway)) == list(range(1, COUNT + 1))


@pytest.mark.parametrize("fault", [Server.kill, Server.freeze])
def test_an_upload_starts_again_elsewhere(start_server, tmp_path, fault):
    # On a Unix socket a blocked write also blocks gRPC's pings.
    survivor, victim = start_server(), start_server(f"--listen=unix:{tmp_path}/socket")
    with Client([victim.address, survivor.address], stall_timeout=1, timeout=120) as client:
        assert client.solve(DUNGEON).min_health == 7  # Asks the victim for its limits.
        fault(victim)
        assert client.solve(np.full((3000, 3000), -1, np.int8)).min_health == 6000


def test_a_job_outlives_a_restart_of_its_only_server(start_server, tmp_path):
    server = start_server(listen := f"--listen=unix:{tmp_path}/socket")
    with Client(server.address, timeout=120) as client:
        grids = levels(lambda: (server.kill(), start_server(listen)))
        assert by_stacks(client, grids) == list(range(1, COUNT + 1))


def test_a_job_outlasts_overload_and_goaway(start_server):
    server = start_server("--max-calls=2", "--max-connection-age=20ms")
    with Client(server.address, timeout=120) as client:
        assert by_stacks(client, levels()) == list(range(1, COUNT + 1))


def test_every_form_of_a_list_uses_every_replica(start_server):
    servers = [start_server() for _ in range(3)]
    addresses = [server.address for server in servers]
    for replicas in addresses, ", ".join(addresses), target(*servers):
        with Client(replicas) as client:
            assert [client.solve(DUNGEON).min_health for _ in range(3)] == [7] * 3
    assert [server.calls("Solve") for server in servers] == [3] * 3


def test_a_list_may_start_with_a_unix_socket(start_server, tmp_path):
    servers = [*(start_server(f"--listen=unix:{tmp_path}/{n}") for n in "ab"), start_server()]
    with Client(",".join(server.address for server in servers)) as client:
        assert [client.solve(DUNGEON).min_health for _ in range(3)] == [7] * 3
    assert [server.calls("Solve") for server in servers] == [1] * 3


def flaky(attempts, *refusal):
    """A handler that refuses its first call, and notes the time of each."""

    def handle(request, context, real):
        attempts.append(time.monotonic())
        return refuse(context, *refusal) if len(attempts) == 1 else real(request)

    return handle


@pytest.mark.parametrize(
    "code, reason, retried",
    [
        ("UNAVAILABLE", "SHUTTING_DOWN", True),
        ("DEADLINE_EXCEEDED", "STALLED", True),
        ("INTERNAL", None, True),
        ("UNKNOWN", None, True),
        ("CANCELLED", None, True),
        ("INTERNAL", "PANIC", False),
        ("PERMISSION_DENIED", None, False),
        ("RESOURCE_EXHAUSTED", None, False),
    ],
)
def test_what_is_retried(start_mock, code, reason, retried):
    with Client(start_mock(SolveStack=flaky([], grpc.StatusCode[code], reason))) as client:
        if retried:
            assert client.solve_many([DUNGEON] * 2).min_health.tolist() == [7, 7]
        else:  # These are no grid's fault, so they are not kept.
            error = failure(client.solve_many, [DUNGEON] * 2, errors="keep")
            assert (error.code.name, error.reason) == (code, reason or code)


def test_pushback_is_honoured(start_mock):
    attempts = []
    overloaded = grpc.StatusCode.UNAVAILABLE, "OVERLOADED"
    with Client(start_mock(Solve=flaky(attempts, *overloaded, "300"))) as client:
        assert client.solve(DUNGEON).min_health == 7
    assert attempts[1] - attempts[0] >= 0.3
    with Client(start_mock(Solve=flaky([], *overloaded, "-1"))) as client:
        assert failure(client.solve, DUNGEON).reason == "OVERLOADED"


def test_with_no_server_it_gives_up(caplog):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with Client(address, retry_for=0.1) as client:
            assert failure(client.solve, DUNGEON).reason == "UNAVAILABLE"
            assert failure(client.solve, [[0.5]]).reason == "BAD_CELL"
        with Client(address) as client:
            error = failure(client.solve, DUNGEON, timeout=2)
    assert error.code == grpc.StatusCode.DEADLINE_EXCEEDED
    assert "the last attempt gave UNAVAILABLE" in error.message
    assert [record.levelname for record in caplog.records] == ["WARNING"]


def test_a_deadline_ends_every_kind_of_call(start_server):
    server = start_server()
    with Client(server.address) as client:
        client.solve(DUNGEON)
        server.freeze()
        for solve, grids in [
            (client.solve, DUNGEON),
            (client.solve, np.ones((3000, 3000), np.int8)),
            (client.solve_many, levels()),
            (lambda grids, **options: next(client.stream(grids, **options)), levels()),
        ]:
            assert "the timeout of 0.2 s has passed" in failure(solve, grids, timeout=0.2).message
