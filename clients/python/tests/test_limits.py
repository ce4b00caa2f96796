"""Work of any size is cut to fit the server, and a server that cannot do it says so."""

import itertools
import threading
import tracemalloc

import grpc
import numpy as np
import pyarrow as pa
import pytest
from support import DUNGEON, assert_solved, failure, random_grids, refuse, walk

from dungeon_client import Client

LIMITS = [
    "--max-message-bytes=200",
    "--max-stack-grids=7",
    "--max-stack-moves=6",
    "--max-stack-moves=0",
    "--max-items-per-message=3",
]


def check_both_ways(client, grids):
    assert_solved(grids, client.solve_many(grids).min_health)
    many = client.solve_many(grids, route=True)
    assert_solved(grids, many.min_health, many.moves)
    results = list(client.stream(grids, route=True))
    assert [(r.min_health, r.moves) for r in results] == list(
        zip(many.min_health, many.moves, strict=True)
    )


@pytest.mark.parametrize("limit", LIMITS)
def test_work_is_split_to_fit(start_server, limit):
    server = start_server(limit)
    with Client(server.address) as client:
        for bound in 100, 2**31:
            check_both_ways(client, random_grids(60, bound, side=9))
    assert server.metric("dungeon_refusals_total") == 0


@pytest.mark.parametrize("limit", LIMITS)
def test_replicas_may_differ_in_their_limits(start_server, limit):
    roomy, strict = start_server(), start_server(limit)
    grids = random_grids(60, 2**31, side=9)
    with Client([roomy.address, strict.address]) as client:  # The first is asked for its limits.
        check_both_ways(client, grids)
    with Client([roomy.address, strict.address]) as client:
        assert_solved(grids, [result.min_health for result in client.stream(grids)])
    with Client([roomy.address, strict.address]) as client:
        assert client.solve(np.full((30, 30), -1)).min_health == 60


def counting_up():
    """About 12 MB of grids, whose answers go from 1 to 100 again and again."""
    losses = np.arange(12_000) % 100
    grids = np.zeros((len(losses), 32, 32), np.int8)
    grids[:, 0, 0] = -losses
    return grids, (losses + 1).tolist()


@pytest.mark.parametrize("dtype, scale", [("i1", 1), ("i4", 100_000)])
@pytest.mark.parametrize("code", ["DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED", "UNKNOWN"])
def test_stacks_shrink_when_large_ones_do_not_get_through(start_mock, code, dtype, scale):
    grids, answers = counting_up()
    large = []

    def narrow_path(request, context, real):
        large.append(request.ByteSize() > 1 << 20)
        # The first large stack passes, so that the job must go on from the middle of a batch.
        return refuse(context, grpc.StatusCode[code]) if large[-1] and large[1:] else real(request)

    with Client(start_mock(SolveStack=narrow_path), concurrency=1, retry_for=1) as client:
        many = client.solve_many(grids.astype(dtype) * scale, route=True)
    assert many.min_health.tolist() == [(answer - 1) * scale + 1 for answer in answers]
    assert [len(moves) for moves in many.moves] == [62] * len(grids)
    assert large[:2] == [True, True] and not any(large[2:])


def test_stacks_shrink_in_every_thread_of_the_job(start_mock):
    grids, answers = counting_up()
    large, both_sent, shrunk = [], threading.Barrier(2), threading.Event()

    def refuse_one_thread(request, context, real):
        large.append(request.ByteSize() > 1 << 20)
        if not large[-1]:
            shrunk.set()
        elif not shrunk.is_set():
            if both_sent.wait(10) == 0:
                refuse(context, grpc.StatusCode.RESOURCE_EXHAUSTED)
            assert shrunk.wait(10)
        return real(request)

    with Client(start_mock(SolveStack=refuse_one_thread), concurrency=2) as client:
        many = client.solve_many(grids.astype("i4") * 100_000)
    assert many.min_health.tolist() == [(answer - 1) * 100_000 + 1 for answer in answers]
    assert large[:2] == [True, True] and not any(large[2:])


def test_stacks_shrink_to_the_channels_own_limit(start_server):
    grids, answers = counting_up()
    options = {"grpc.max_send_message_length": 2 << 20}
    with Client(start_server().address, options=options) as client:
        assert client.solve_many(grids).min_health.tolist() == answers


def test_a_refusal_of_every_size_is_raised(start_mock):
    def deny(request, context, real):
        refuse(context, grpc.StatusCode.PERMISSION_DENIED)

    with Client(start_mock(SolveStack=deny)) as client:
        assert failure(client.solve_many, counting_up()[0]).reason == "PERMISSION_DENIED"


def test_a_column_of_many_messages(client):
    count = 150_000
    sides = np.arange(count) % 9 + 1
    cells = -np.repeat(np.arange(count), sides**2)
    rows = pa.ListArray.from_arrays(np.r_[0, np.repeat(sides, sides).cumsum()], cells)
    column = pa.ListArray.from_arrays(np.r_[0, sides.cumsum()], rows)
    chunks = pa.chunked_array(
        [column[:10], column[10:130_000], column[130_000:], [None]], column.type
    )
    many = client.solve_many(chunks, route=True, errors="keep")
    assert many.min_health[:-1].tolist() == (np.arange(count) * (2 * sides - 1) + 1).tolist()
    assert [len(moves) for moves in many.moves[:-1]] == (2 * sides - 2).tolist()
    assert many.errors[count].metadata["grid"] == "150001"


@pytest.mark.parametrize("dtype", ["i1", "u1", "i8", "f2"])
def test_a_large_grid_goes_in_bands(start_server, dtype):
    server = start_server("--max-message-bytes=200")
    grid = np.random.default_rng(1).integers(-128, 128, (20, 41)).astype(dtype).T
    cells = grid.astype(int).tolist()
    with Client(server.address) as client:
        one = client.solve(grid, route=True)
        many = client.solve_many([DUNGEON, grid, DUNGEON], route=True)
    assert_solved([cells], [one.min_health], [one.moves])
    assert one.health == [one.min_health + gain for gain in walk(cells, one.moves)]
    assert many.moves == ["RRDD", one.moves, "RRDD"]
    assert server.calls("SolveLarge") == 2


def test_a_mapped_file_is_not_loaded(client, tmp_path):
    grid = np.lib.format.open_memmap(tmp_path / "grid.npy", "w+", np.int64, (4000, 2000), True)
    grid[0, 0] = -6
    tracemalloc.start()
    try:
        assert client.solve(grid).min_health == 7
        assert client.solve_many([DUNGEON, grid]).min_health.tolist() == [7, 7]
        assert tracemalloc.get_traced_memory()[1] < 8 << 20  # The file has 64 MB.
    finally:
        tracemalloc.stop()
    grid[3000, 1] = grid[2000, 2] = 2**31
    assert failure(client.solve, grid).message.startswith("row 2001, column 3 is 2147483648")


@pytest.mark.parametrize("limit", ["max_cols", "max_route_rooms", "max_route_cells"])
def test_a_grid_past_a_limit_fails_alone(limit):
    grids = [DUNGEON, [[1] * 11], DUNGEON, DUNGEON, [[1] * 12], None]
    with Client.local(f"--{limit.replace('_', '-')}=10") as client:
        many = client.solve_many(grids, route=True, errors="keep")
        results = list(client.stream(grids, route=True, errors="keep"))
        alone = list(client.stream(iter(grids), route=True, errors="keep"))
        first = failure(client.solve_many, grids, route=True)
    assert many.moves == [r.moves for r in results] == ["RRDD", None, "RRDD", "RRDD", None, None]
    assert [r.moves for r in alone] == many.moves
    for error in first, many.errors[1], results[1].error, alone[1].error:
        assert (error.code, error.reason) == (grpc.StatusCode.RESOURCE_EXHAUSTED, "LIMIT_EXCEEDED")
        assert error.metadata == {"grid": "2", "limit": limit, "found": "11", "max": "10"}


def test_a_table_past_the_limit(client):
    error = failure(client.solve, np.broadcast_to(np.int8(0), (10**5, 10**5)), table=True)
    assert (error.reason, error.metadata["limit"]) == ("LIMIT_EXCEEDED", "max_table_cells")


def test_an_endless_input_is_read_a_bounded_way_ahead(start_mock):
    def hang(request, context, real):
        ended = threading.Event()
        if context.add_callback(ended.set):
            ended.wait()
        return []

    grid = np.zeros((500, 500), np.int8)
    with Client(start_mock(SolveStack=hang, SolveBatch=hang), timeout=1) as client:
        for solve in client.solve_many, lambda grids: list(client.stream(grids, ahead=1000)):
            drawn = itertools.count()
            assert failure(solve, (grid for _ in drawn)).reason == "DEADLINE_EXCEEDED"
            assert next(drawn) < 50


def test_a_reply_that_does_not_match_is_refused(start_mock):
    def drop_first(field):
        def handle(request, context, real):
            replies = real(request)
            del getattr(replies[0], field)[0]
            return replies

        return handle

    mock = start_mock(SolveStack=drop_first("min_health"), SolveBatch=drop_first("results"))
    with Client(mock) as client:
        assert failure(client.solve_many, [DUNGEON] * 2).reason == "MALFORMED_MESSAGE"
        assert failure(list, client.stream([DUNGEON] * 2)).reason == "MALFORMED_MESSAGE"
