"""Connections, processes and neighbours."""

import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
from support import DUNGEON, failure, processes_naming, python, wait_for

from dungeon_client import Client
from dungeon_client._replicas import Lane, Replicas

SCHEMAS = Path(__file__).parents[3] / "proto"


@pytest.mark.parametrize("mutual", [False, True])
def test_tls(start_tls_server, tmp_path, mutual):
    server = start_tls_server(*[f"--tls-client-ca={tmp_path}/ca.crt"] * mutual)

    def connect(*files):
        credentials = grpc.ssl_channel_credentials(*((tmp_path / f).read_bytes() for f in files))
        return Client(server.address, credentials=credentials, retry_for=0)

    with connect("ca.crt", *["client.key", "client.crt"] * mutual) as client:
        assert client.solve(DUNGEON).min_health == 7
    with connect("ca.crt" if mutual else "client.crt") as client:
        assert failure(client.solve, DUNGEON).reason == "UNAVAILABLE"


def test_metadata_is_sent(start_mock):
    seen = []

    def note(request, context, real):
        seen.append({k: v for k, v in context.invocation_metadata() if k != "user-agent"})
        return real(request)

    mock = start_mock(GetInfo=note, Solve=note, SolveStack=note, SolveBatch=note)
    with Client(mock, metadata={"Authorization": "Bearer a"}) as client:
        extra = [("x-request-id", "b")]
        client.solve(DUNGEON, metadata=extra)
        client.solve_many([DUNGEON] * 2, metadata=extra)
        list(client.stream([DUNGEON], metadata=extra))
    assert seen == [{"authorization": "Bearer a", "x-request-id": "b"}] * 4


@pytest.mark.parametrize(
    "header",
    [
        *({"a": "token\n"}, {"a": b"\xff"}, {"a": 1}, {"a b": "c"}, {1: "a"}, {"a-bin": "text"}),
        *({name: "a"} for name in ("Connection", "upgrade", "keep-alive", "transfer-encoding")),
    ],
)
def test_a_bad_header_is_refused_at_once(client, header):
    with pytest.raises(ValueError, match="header"):
        client.solve(DUNGEON, metadata=header)
    assert client.solve(DUNGEON, metadata={"a": b"c", "a-bin": b"\xff\n"}).min_health == 7


def test_a_client_refuses_another_process(client, monkeypatch):
    monkeypatch.setattr("os.getpid", lambda: 0)
    with pytest.raises(RuntimeError, match="make one in each process"):
        client.solve(DUNGEON)


def test_a_proxy_variable_does_not_capture_loopback(start_server, monkeypatch):
    server, not_a_proxy = start_server(), start_server()
    monkeypatch.setenv("grpc_proxy", f"http://{not_a_proxy.address}")
    monkeypatch.setenv("no_grpc_proxy", "")
    with Client(server.address, retry_for=0) as client:
        assert client.solve(DUNGEON).min_health == 7


@pytest.mark.parametrize("target", ["", [], "127.0.0.1:1,"])
def test_an_empty_target(target):
    with pytest.raises(ValueError, match="expected one such as"):
        Client(target)


def test_the_progress_bar(client, capsys):
    client.solve_many([DUNGEON] * 250, progress=True)
    assert "250/250" in capsys.readouterr().err


ENDLESS_JOB = """
import asyncio, itertools, threading
import numpy as np
from dungeon_client import AsyncClient, Client

def grids():
    for n in itertools.count():
        if n == 500:
            print("busy", flush=True)
        yield np.zeros((100, 100), np.int8)

def many():
    with Client.local() as client:
        client.solve_many(grids(), progress=True)

def stream():
    with Client.local() as client:
        for _ in client.stream(grids()):
            pass

def stream_ahead():
    with Client.local() as client:
        for _ in client.stream(grids(), ahead=1000):
            pass

def small():
    with Client.local() as client:
        for grid in grids():
            client.solve(grid[:3, :3])

def on_asyncio():
    async def main():
        async with AsyncClient.local() as client:
            await asyncio.gather(client.solve_many(grids()), drain(client.stream(grids())))

    async def drain(results):
        async for _ in results:
            pass

    asyncio.run(main())

try:
    {job}()
except KeyboardInterrupt:
    for thread in threading.enumerate()[1:]:
        thread.join(60)
    print("threads:", threading.active_count())
"""


@pytest.mark.parametrize(
    "job, stop",
    [
        *(
            (job, signal.SIGINT)
            for job in ("many", "stream", "stream_ahead", "small", "on_asyncio")
        ),
        ("many", signal.SIGKILL),
    ],
)
def test_an_interrupted_job_leaves_nothing_behind(tmp_path_factory, monkeypatch, job, stop):
    folder = tmp_path_factory.mktemp("t")
    monkeypatch.setenv("TMPDIR", str(folder))
    # A shell starts its background jobs with SIGINT ignored.
    code = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    command = [sys.executable, "-c", code + ENDLESS_JOB.format(job=job)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline().startswith("busy")
            assert processes_naming(folder)
            process.send_signal(stop)
            output, _ = process.communicate(timeout=120)
        finally:
            process.kill()
    if stop == signal.SIGINT:
        assert output.endswith("threads: 1\n")
    wait_for(lambda: not processes_naming(folder) and not any(folder.iterdir()), "the clean-up")


def test_it_imports_beside_generated_stubs(tmp_path):
    protoc = [
        sys.executable,
        "-m",
        "grpc_tools.protoc",
        f"-I{tmp_path}",
        f"--python_out={tmp_path}",
    ]
    # The user's schema is of another release, so that one pool could not hold both.
    (tmp_path / "dungeon/v1").mkdir(parents=True)
    schema = (SCHEMAS / "dungeon/v1/dungeon.proto").read_text()
    (tmp_path / "dungeon/v1/dungeon.proto").write_text(schema + "message Later {}\n")
    subprocess.run([*protoc, "dungeon/v1/dungeon.proto"], check=True)
    imports = ["from dungeon.v1 import dungeon_pb2", "from dungeon_client import Client"]
    use = "with Client.local() as c: c.solve([dungeon_pb2.Row(cells=[-6]).cells[:]])"
    for order in imports, imports[::-1]:
        python("\n".join([*order, use]), cwd=tmp_path)


def test_no_shared_channel_is_used_where_a_ctrl_c_could_land(client, monkeypatch):
    uses, borrow = set(), Replicas.borrow

    def note(self, lane, patience):
        uses.add((lane, threading.current_thread() is threading.main_thread()))
        return borrow(self, lane, patience)

    monkeypatch.setattr(Replicas, "borrow", note)
    client.solve(DUNGEON)
    client.solve([[0] * 5000])
    client.solve_many([DUNGEON])
    list(client.stream([DUNGEON]))
    list(client.stream(iter([DUNGEON, [[0] * 5000]])))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(client.solve, DUNGEON).result()
    assert uses == {(lane, lane == Lane.SMALL_ON_MAIN_THREAD) for lane in Lane}
