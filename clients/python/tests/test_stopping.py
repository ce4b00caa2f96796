"""However a loop over a stream ends, each record is answered, handed back or left in its source."""

import asyncio
import itertools
import json
import os
import re
import signal
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from support import DUNGEON, failure, python, wait_for

from dungeon_client import AsyncClient, Client

GUIDE = (Path(__file__).parents[3] / "docs/python.md").read_text()


class Counter:
    """An endless source of numbers, which notes how many were taken and on which threads."""

    def __init__(self):
        self.taken = 0
        self.threads = set()

    def __iter__(self):
        return self

    def __next__(self):
        self.threads.add(threading.current_thread())
        self.taken += 1
        return self.taken - 1


async def asynchronously(items):
    for item in items:
        yield item


def grid_of(number):
    return [[-number]]


def wait_for_the_reader():
    wait_for(lambda: all(t.name != "dungeon-stream" for t in threading.enumerate()), "the reader")


def test_by_default_an_item_is_taken_only_for_the_next_result(client):
    source = Counter()
    results = client.stream(source, key=grid_of)
    assert source.taken == 0
    for result in itertools.islice(results, 20):
        assert (source.taken, results.unanswered) == (result.item + 1, [])
    assert source.threads == {threading.current_thread()}


@pytest.mark.parametrize("wrap", [iter, asynchronously])
def test_by_default_asyncio_takes_an_item_only_for_the_next_result(wrap):
    async def main():
        async with AsyncClient.local(timeout=120) as client:
            source = Counter()
            results = client.stream(wrap(source), key=grid_of)
            for count in range(1, 21):
                await anext(results)
                await client.solve(DUNGEON)  # The reader has time to take more.
                assert (source.taken, results.unanswered) == (count, [])
            assert source.threads == {threading.current_thread()}

    asyncio.run(main())


@pytest.mark.parametrize("ahead", [1, 7, 100])
def test_it_takes_no_more_than_ahead_and_hands_them_back(client, ahead):
    source, most = Counter(), 0
    with client.stream(source, key=grid_of, ahead=ahead) as results:
        for result in itertools.islice(results, 20 * ahead):
            most = max(most, source.taken - result.item - 1)
    assert most == ahead
    assert results.unanswered == list(range(20 * ahead, source.taken))
    assert list(results) == []


@pytest.mark.parametrize("wrap", [iter, asynchronously])
def test_asyncio_takes_no_more_than_ahead_and_hands_them_back(wrap):
    async def main():
        source, most = Counter(), 0
        async with AsyncClient.local(timeout=120) as client:
            async with client.stream(wrap(source), key=grid_of, ahead=7) as results:
                async for result in results:
                    most = max(most, source.taken - result.item - 1)
                    if result.item == 99:
                        break
            assert asyncio.all_tasks() == {asyncio.current_task()}
        assert most == 7
        assert results.unanswered == list(range(100, source.taken))

    asyncio.run(main())


def test_a_stream_that_is_left_open_begins_no_read(client):
    source = Counter()
    results = client.stream(source, key=grid_of, ahead=5)
    for _ in range(50):
        result = next(results)
        # One read may have been under way.
        most = result.item + 1 + len(results.unanswered) + 1
        client.solve(DUNGEON)  # The reader has time to take more.
        assert source.taken <= most
    del results
    wait_for_the_reader()


@pytest.mark.parametrize("kind", [list, tuple, np.array, pa.array])
def test_a_collection_is_read_ahead(start_server, kind):
    server = start_server()
    with Client(server.address) as client:
        assert len(list(client.stream(kind([DUNGEON] * 200)))) == 200
    assert 0 < server.calls("SolveBatch") < 100


def test_a_dictionarys_items_are_read_ahead(start_server):
    server, levels = start_server(), {"crypt": DUNGEON, "moat": [[-4]]}
    with Client(server.address) as client:
        results = client.stream(levels.items(), key=lambda pair: pair[1])
        assert [result.min_health for result in results] == [7, 5]
    assert server.calls("Solve") == 0


@pytest.mark.parametrize("ahead", [None, 10])
def test_an_item_that_arrives_with_a_cancellation_is_handed_back(ahead):
    """In Python 3.11, `asyncio.wait_for` then returns the item and swallows the cancellation."""

    async def main():
        reading = asyncio.Event()

        async def source():
            reading.set()
            with suppress(asyncio.CancelledError):
                await asyncio.Event().wait()
            yield DUNGEON

        async with AsyncClient.local() as client:
            results = client.stream(source(), ahead=ahead)
            task = asyncio.ensure_future(anext(results))
            await reading.wait()
            task.cancel()
            await asyncio.wait([task], timeout=20)
            assert (task.cancelled(), results.unanswered) == (True, [DUNGEON])

    asyncio.run(main())


def test_an_error_has_the_streams_own_list(client):
    results = client.stream(iter([DUNGEON, [], DUNGEON]))
    assert failure(list, results).unanswered is results.unanswered
    assert results.unanswered == [[]]


def test_a_closed_client_takes_nothing():
    source = Counter()
    with Client.local() as client:
        results = client.stream(source, key=grid_of)
    assert (failure(next, results).reason, source.taken) == ("CANCELLED", 0)


INTERRUPTED = """
import asyncio, itertools, os, signal, sys
from dungeon_client import AsyncClient, Client

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
address, way, ahead = sys.argv[1:]
settings = dict(metadata={"pid": str(os.getpid())}, stall_timeout=600)
options = dict(key=lambda n: [[-n]], ahead=int(ahead))
source, seen = itertools.count(), []

def blocking():
    global results
    with Client(address, **settings) as client, client.stream(source, **options) as results:
        for result in results:
            seen.append(result.item)

async def on_asyncio():
    global results
    async with AsyncClient(address, **settings) as client:
        async with client.stream(source, **options) as results:
            async for result in results:
                seen.append(result.item)

try:
    blocking() if way == "blocking" else asyncio.run(on_asyncio())
except (KeyboardInterrupt, SystemExit):
    print(bool(seen and results.unanswered), seen + results.unanswered == list(range(next(source))))
"""


@pytest.mark.parametrize("ahead", [0, 100])
@pytest.mark.parametrize("way", ["blocking", "asyncio"])
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=lambda stop: stop.name)
def test_a_signal_during_a_call_leaves_its_items_unanswered(start_mock, stop, way, ahead):
    calls = itertools.count()

    def interrupt_the_third(request, context, real):
        if next(calls) < 2:
            return real(request)
        ended = threading.Event()
        context.add_callback(ended.set)
        os.kill(int(dict(context.invocation_metadata())["pid"]), stop)
        ended.wait()
        return []

    address = start_mock(Solve=interrupt_the_third, SolveBatch=interrupt_the_third)
    assert python(INTERRUPTED, address, way, ahead) == "True True\n"


WORKER = """
import json, os, queue, sys
from dungeon_client import Client, _local

way, ahead, count = json.loads(sys.argv[1])
inbox, saved = queue.Queue(), []
for n in range(count):
    inbox.put({"n": n, "grid": [[-n]]})

def save(result):
    assert result.min_health == result.item["n"] + 1
    if len(saved) == 50 and way == "exception":
        raise OSError
    if len(saved) == 50 and way.startswith("SIG"):  # To every process, as systemd does.
        for pid in *(child.pid for child in _local._children), os.getpid():
            os.kill(pid, getattr(signal, way))
    saved.append(result.item["n"])

with Client.local(retry_for=0) as client, suppress(OSError):
    work(client, inbox, save, ahead)
print(json.dumps([saved, [record["n"] for record in inbox.queue], inbox.unfinished_tasks]))
"""


WAYS = "break", "exception", "SIGINT", "SIGTERM"


@pytest.mark.parametrize(
    "way, ahead, count",
    [
        *itertools.product(WAYS, [None, 100], [500]),
        ("break", 100, 60),  # The reader is left waiting on an empty queue.
    ],
)
def test_the_guides_worker_loses_no_record(way, ahead, count):
    blocks = re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)
    (recipe,) = (block for block in blocks if "def work(" in block)
    if way == "break":
        recipe = recipe.replace("# The acknowledgement.", "\n            if len(saved) > 50: break")
    saved, waiting, unacknowledged = json.loads(
        python(recipe + WORKER, json.dumps([way, ahead, count]))
    )
    assert sorted(saved + waiting) == list(range(count))
    assert unacknowledged == len(waiting)
    assert 50 <= len(saved) <= 51 + (ahead or 0)
