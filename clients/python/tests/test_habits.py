"""What Python programs do with any object: pickle it, compare it, and use it while exiting."""

import itertools
import pickle
import sys
import threading
import tomllib
from pathlib import Path

import grpc
import pytest
from support import DUNGEON, failure, python, wait_for

import dungeon_client
from dungeon_client import AsyncClient, Client, Result


def test_the_version():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    assert dungeon_client.__version__ == project["version"]


def test_the_path_of_a_route(client):
    path = [(0, 0), (0, 1), (0, 2), (1, 2), (2, 2)]
    assert client.solve(DUNGEON, route=True).path == path
    assert next(client.stream([DUNGEON], route=True)).path == path
    assert client.solve([[1]], route=True).path == [(0, 0)]
    assert client.solve(DUNGEON).path is None


def test_solutions_hold_a_result_for_each_grid(client):
    many = client.solve_many([DUNGEON, None, [[0]]], route=True, errors="keep")
    results = [Result(0, 7, "RRDD"), Result(1, error=many.errors[1]), Result(2, 1, "")]
    assert list(many) == results and many[-1] == results[2] and many[1:] == results[1:]
    assert type(many[0].min_health) is int
    with pytest.raises(IndexError):
        many[3]


def test_solutions_with_tables_compare(client):
    one, again = (client.solve(DUNGEON, table=True) for _ in "12")
    assert one == again == pickle.loads(pickle.dumps(one))
    assert one != client.solve(DUNGEON) and one != client.solve([[-6, 0]], table=True) != 7
    assert list(client.stream([DUNGEON], table=True)) == list(client.stream([DUNGEON], table=True))
    assert len({client.solve(DUNGEON), client.solve([[-6]])}) == 1


@pytest.mark.parametrize(
    "name, value",
    [
        *(("retry_for", value) for value in (None, -1, float("nan"))),
        *(("stall_timeout", 0), ("concurrency", None), ("timeout", "5s")),
        *(("metadata", None), ("metadata", "a=b"), ("options", None), ("credentials", "ca.crt")),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        Client("127.0.0.1:1", **{name: value})


@pytest.mark.parametrize("kind", [Client, AsyncClient])
@pytest.mark.parametrize("name", ["errors", "timeout", "key", "ahead", "metadata"])
def test_a_stream_checks_its_arguments_before_it_is_read(kind, name):
    with pytest.raises((TypeError, ValueError), match=name):
        kind("127.0.0.1:1").stream([], **{name: "bogus"})


def test_a_pickled_client_keeps_its_settings(start_mock):
    seen = []

    def note(request, context, real):
        seen.append((dict(context.invocation_metadata())["a"], context.time_remaining() < 100))
        return real(request)

    original = Client(start_mock(Solve=note), metadata={"a": "b"}, timeout=90, stall_timeout=900)
    with original, pickle.loads(pickle.dumps(original)) as copy:
        assert copy.solve(DUNGEON).min_health == 7
    assert seen == [("b", True)]


def test_a_client_with_credentials_says_why_it_cannot_be_pickled():
    with pytest.raises(pickle.PicklingError, match="make the client inside the function"):
        pickle.dumps(Client("127.0.0.1:1", credentials=grpc.ssl_channel_credentials()))


def test_a_copy_of_a_local_client_does_not_own_the_server():
    with Client.local(retry_for=float("inf"), timeout=120) as client:
        pickled = pickle.dumps(client)
        with pickle.loads(pickled) as copy:
            assert copy.solve(DUNGEON).min_health == 7
        assert client.solve(DUNGEON).min_health == 7
    assert "whose server has ended" in failure(pickle.loads(pickled).solve, DUNGEON).message


POOL = """
import multiprocessing, sys, warnings
from dungeon_client import Client

warnings.simplefilter("ignore", DeprecationWarning)
with Client.local() as client:
    client.solve([[0]]), client.solve_many([[[0]]] * 2)
    with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
        print([one.min_health for one in pool.map(client.solve, [[[-n]] for n in range(5)])])
        print(pool.map(client.solve_many, [[[[-1]]] * 2] * 2)[0].min_health.sum())
    print(client.solve([[-6]]).min_health)
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_of_processes(method):
    assert python(POOL, method) == "[1, 2, 3, 4, 5]\n4\n7\n"


EVERY_CALL = """
import numpy as np
from dungeon_client import Client

def every_call(client):
    print(
        client.solve([[-6]]).min_health,
        client.solve(np.full((100, 100), -1)).min_health,
        client.solve_many([[[-6]]] * 2).min_health,
        [result.min_health for result in client.stream([[[-6]]] * 2, ahead=0)],
    )
"""
PROGRAMS = {
    "atexit": "import atexit; atexit.register(every_call, Client.local())",
    "late thread": """
import threading
def late():
    threading.main_thread().join()
    with Client.local() as client:
        every_call(client)
threading.Thread(target=late).start()
""",
    # As Python 3.12 behaves in an atexit handler.
    "no threads": """
import threading
def refuse(thread):
    raise RuntimeError("can't create new thread at interpreter shutdown")
threading.Thread.start = refuse
with Client.local() as client:
    every_call(client)
""",
}


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_calls_while_python_exits(program):
    assert python(EVERY_CALL + program) == "7 200 [7 7] [7, 7]\n"


def test_gevent():
    program = """
with Client.local(timeout=60) as client:
    every_call(client)
    print(gevent.spawn(client.solve, np.full((2000, 2000), -1, np.int8)).get().min_health)
"""
    patch = "import gevent.monkey; gevent.monkey.patch_all()"
    assert python(patch + EVERY_CALL + program) == "7 200 [7 7] [7, 7]\n4000\n"


def test_a_ctrl_c_anywhere_in_grpc_leaves_the_client_usable(start_server):
    """Interrupts a small solve just after each of its steps that takes one of gRPC's locks."""
    threads = threading.active_count()
    address = start_server().address
    for step in itertools.count():
        locks = itertools.count()

        def interrupt(frame, event, _, step=step, locks=locks):
            in_grpc = frame.f_back and "grpc" in Path(frame.f_back.f_code.co_filename).parts
            taken = event == "return" and frame.f_code is threading.Condition.__enter__.__code__
            if taken and in_grpc and next(locks) == step:
                raise KeyboardInterrupt

        with Client(address, timeout=120) as client:
            client.solve(DUNGEON)
            sys.setprofile(interrupt)
            try:
                client.solve(DUNGEON)
                break
            except KeyboardInterrupt:
                assert client.solve_many([DUNGEON] * 2).min_health.tolist() == [7, 7]
                assert client.solve(DUNGEON).min_health == 7
            finally:
                sys.setprofile(None)
    assert step > 0
    wait_for(lambda: threading.active_count() <= threads, "every thread to end")
