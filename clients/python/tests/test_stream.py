"""`stream`, and the asyncio client."""

import asyncio
import itertools
import queue
import threading

import grpc
import numpy as np
import pytest
from support import DUNGEON, failure, pb, refuse, wait_for

from dungeon_client import AsyncClient, Client, DungeonError

each_ahead = pytest.mark.parametrize("ahead", [None, 1000])


@each_ahead
def test_a_result_does_not_wait_for_the_next_grid(client, ahead):
    grids = queue.SimpleQueue()
    source = iter(grids.get, None)
    results = client.stream(source, ahead=ahead, route=True, table=True, errors="keep")
    grids.put(DUNGEON)
    first = next(results)
    assert (first.index, first.error) == (0, None)
    assert (first.health, first.table[0, 0]) == ([5, 2, 5, 6, 1], 7)
    grids.put([])
    second = next(results)
    assert (second.index, second.min_health, second.error.reason) == (1, None, "EMPTY_GRID")
    grids.put(None)
    assert list(results) == []


@pytest.mark.parametrize("ahead", [None, 100])
@pytest.mark.parametrize("last, raised", [(list, DungeonError), (lambda: 1 / 0, ZeroDivisionError)])
def test_a_failure_comes_after_the_results_before_it(client, last, raised, ahead):
    grids = ([[-n]] if n != 250 else last() for n in itertools.count())
    seen = []
    with pytest.raises(raised):
        for result in client.stream(grids, ahead=ahead):
            seen.append(result.min_health)
    assert seen == list(range(1, 251))


def test_it_resumes_inside_a_message(start_mock):
    answered = []

    def break_after_three(request, context, real):
        del request.items[3:]
        for reply in real(request):
            answered.extend(result.solution.min_health for result in reply.results)
            yield reply
        refuse(context, grpc.StatusCode.UNAVAILABLE, "SHUTTING_DOWN")

    with Client(start_mock(SolveBatch=break_after_three)) as client:
        results = [(r.index, r.min_health) for r in client.stream([[[-n]] for n in range(20)])]
    assert results == [(n, n + 1) for n in range(20)]
    assert answered == list(range(1, 21))


def test_closing_the_client_ends_a_stream_that_waits():
    asked, released = threading.Event(), threading.Event()

    def idle():
        asked.set()
        released.wait()
        yield DUNGEON

    client = Client.local()
    closer = threading.Thread(target=lambda: asked.wait() and client.close())
    closer.start()
    assert failure(list, client.stream(idle(), ahead=1)).reason == "CANCELLED"
    released.set()
    closer.join()
    with pytest.raises(ValueError, match="the client is closed"):
        client.solve(DUNGEON)


def test_asyncio_has_the_same_methods():
    async def main():
        async with AsyncClient.local(timeout=120) as client:
            ones = await asyncio.gather(*(client.solve([[-n]]) for n in range(200)))
            assert [one.min_health for one in ones] == list(range(1, 201))
            many = await client.solve_many([DUNGEON, None, [[0]]], route=True, errors="keep")
            assert many.moves == ["RRDD", None, ""]
            assert [r.moves async for r in client.stream([DUNGEON], route=True)] == ["RRDD"]
            with pytest.raises(DungeonError, match="RAGGED_GRID"):
                await client.solve([[1], []])

    asyncio.run(main())


@each_ahead
def test_an_asynchronous_source(ahead):
    async def main():
        answered = asyncio.Event()

        async def grids():
            room = np.zeros((1, 1), np.int8)
            for n in range(50):
                room[:] = -n
                yield room
            await answered.wait()
            raise ZeroDivisionError

        seen = []
        async with AsyncClient.local(timeout=120) as client:
            with pytest.raises(ZeroDivisionError):
                async for result in client.stream(grids(), ahead=ahead):
                    seen.append(result.min_health)
                    if len(seen) == 50:
                        answered.set()
        assert seen == list(range(1, 51))

    asyncio.run(main())


def test_cancelling_tasks_ends_their_calls_and_threads(start_mock):
    started, ended = threading.Semaphore(0), threading.Semaphore(0)

    def hang(request, context, real):
        over = threading.Event()
        context.add_callback(over.set)
        started.release()
        over.wait()
        ended.release()
        return []

    async def idle():
        yield DUNGEON
        await asyncio.Event().wait()

    async def main(address):
        async with AsyncClient(address, stall_timeout=600) as client:
            work = (
                client.solve(DUNGEON),
                client.solve_many([DUNGEON] * 2),
                anext(client.stream(idle())),
            )
            tasks = [asyncio.ensure_future(each) for each in work]
            for _ in tasks:
                assert await asyncio.to_thread(started.acquire, timeout=120)
            for task in tasks:
                task.cancel()
                assert await asyncio.to_thread(ended.acquire, timeout=120)
            await asyncio.wait(tasks)
            assert all(task.cancelled() for task in tasks)
            assert asyncio.all_tasks() == {asyncio.current_task()}

    asyncio.run(main(start_mock(Solve=hang, SolveStack=hang, SolveBatch=hang)))
    wait_for(lambda: all("dungeon" not in t.name for t in threading.enumerate()), "threads to end")


def test_a_call_that_waits_for_a_thread_keeps_its_deadline(start_server):
    server = start_server()
    server.freeze()

    async def main():
        async with AsyncClient(server.address) as client:
            stuck = [asyncio.create_task(client.solve(DUNGEON)) for _ in range(100)]
            with pytest.raises(DungeonError, match="DEADLINE_EXCEEDED"):
                await asyncio.create_task(client.solve(DUNGEON, timeout=0.1))
            assert not any(task.done() for task in stuck)
        errors = await asyncio.gather(*stuck, return_exceptions=True)
        assert {error.reason for error in errors} == {"CANCELLED"}

    asyncio.run(main())


def collect_blocking(address, items, results, settings=(), **options):
    with Client(address, **dict(settings)) as client:
        results.extend(client.stream(items, **options))


def collect_on_asyncio(address, items, results, settings=(), **options):
    async def main():
        async with AsyncClient(address, **dict(settings)) as client:
            async for result in client.stream(items, **options):
                results.append(result)

    asyncio.run(main())


def collect_from_async_source(address, items, *arguments, **options):
    async def source():
        for item in items:
            yield item

    collect_on_asyncio(address, source(), *arguments, **options)


each_way = pytest.mark.parametrize(
    "collect", [collect_blocking, collect_on_asyncio, collect_from_async_source]
)


@each_way
def test_a_result_holds_its_item(start_server, collect):
    large = np.full((200, 200), -1)
    records, results = [{"grid": grid} for grid in (DUNGEON, None, large, "[[-1]]")], []
    collect(start_server().address, records, results, key=lambda r: r["grid"], errors="keep")
    assert [result.min_health for result in results] == [7, None, 400, 2]
    assert all(result.item is record for result, record in zip(results, records, strict=True))


@each_way
@each_ahead
@pytest.mark.parametrize("cause", ["outage", "timeout", "bad grid"])
def test_every_item_that_was_taken_is_answered_or_handed_back(start_mock, collect, cause, ahead):
    calls, taken, results = itertools.count(), itertools.count(), []

    def fail_later(request, context, real):
        if isinstance(request, pb.SolveBatchRequest):
            del request.items[3:]
        healthy = next(calls) < 4 or cause == "bad grid"
        return real(request) if healthy else refuse(context, grpc.StatusCode.UNAVAILABLE)

    def grid(n):
        return [] if cause == "bad grid" and n == 5 else [[-n]]

    settings = {"timeout": 1} if cause == "timeout" else {"retry_for": 0}
    address = start_mock(Solve=fail_later, SolveBatch=fail_later)
    error = failure(collect, address, taken, results, settings, key=grid, ahead=ahead)
    assert error.unanswered
    assert [result.item for result in results] + error.unanswered == list(range(next(taken)))


def test_an_item_that_arrives_after_the_stream_gave_up_is_handed_back(client, caplog):
    grids, asked = queue.SimpleQueue(), threading.Event()

    def source():
        asked.set()
        yield grids.get()
        pytest.fail("the source was read again")

    error = failure(list, client.stream(source(), ahead=1, timeout=0.5))
    assert asked.wait(120) and error.unanswered == []
    grids.put(DUNGEON)
    assert wait_for(lambda: error.unanswered, "the late item") == [DUNGEON]
    wait_for(lambda: "it is last in `unanswered`" in caplog.text, "the warning")


def test_unanswered_grids_survive_a_source_that_reuses_its_array(start_mock):
    blocked, gave_up = threading.Event(), threading.Event()

    def grids():
        room = np.zeros((1, 1), np.int64)
        for n in range(4):
            if n == 3:
                blocked.set()
                assert gave_up.wait(120)
            room[:] = -n
            yield room

    def deny(request, context, real):
        assert blocked.wait(120)
        refuse(context, grpc.StatusCode.PERMISSION_DENIED)

    with Client(start_mock(SolveBatch=deny)) as client:
        error = failure(list, client.stream(grids(), ahead=10))
    gave_up.set()
    wait_for(lambda: len(error.unanswered) == 4, "the late item")
    assert [grid.tolist() for grid in error.unanswered] == [[[0]], [[-1]], [[-2]], [[-3]]]


@each_way
@each_ahead
@pytest.mark.parametrize("raised", [KeyError, StopIteration])
def test_a_key_that_fails_is_the_error_of_its_item(start_server, collect, raised, ahead):
    def key(n):
        if n == 1:
            raise raised("grid")
        return [[-n]]

    address, results = start_server().address, []
    collect(address, iter(range(3)), results, key=key, ahead=ahead, errors="keep")
    assert [(result.item, result.min_health) for result in results] == [(0, 1), (1, None), (2, 3)]
    kept = results[1].error

    results.clear()
    error = failure(collect, address, iter(range(3)), results, key=key, ahead=ahead)
    assert ([result.item for result in results], error.unanswered[0]) == ([0], 1)
    for each in kept, error:
        assert str(each).startswith(f"MALFORMED_INPUT: grid 2: key raised {raised.__name__}")
        assert isinstance(each.__cause__, raised)


def test_the_thread_of_an_idle_stream_does_not_poll(client, monkeypatch):
    wait, timeouts = threading.Condition.wait, queue.SimpleQueue()

    def record(condition, timeout=None):
        if threading.current_thread().name == "dungeon-stream":
            timeouts.put(timeout)
        return wait(condition, timeout)

    monkeypatch.setattr(threading.Condition, "wait", record)
    with client.stream(itertools.repeat(DUNGEON), ahead=1) as results:
        next(results)
        assert timeouts.get(timeout=60) > 1
