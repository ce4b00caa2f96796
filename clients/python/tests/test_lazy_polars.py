"""A lazy Polars frame gives what an eager one does, whatever the query."""

import itertools
import os
import random
import signal
import threading

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal
from support import DUNGEON, failure, python

from dungeon_client import Client

HEALTH = pl.col("min_health")
PAIR = pl.LazyFrame({"side": [1, 2]})

# Each of these keeps the columns, and gives its rows in a certain order.
STEPS = {
    "head": lambda t: t.head(5000),
    "no rows": lambda t: t.head(0),
    "tail": lambda t: t.tail(4500),
    "slice": lambda t: t.slice(4000, 200),
    "reverse": lambda t: t.reverse(),
    "filter by answer": lambda t: t.filter(HEALTH > 50),
    "filter by id": lambda t: t.filter(pl.col("id") % 3 == 0),
    "filter by mean": lambda t: t.filter(HEALTH.gt(HEALTH.mean())),
    "drop nulls": lambda t: t.drop_nulls("min_health"),
    "sort and head": lambda t: t.sort("min_health", "id").head(300),
    "row index": lambda t: t.drop("id").with_row_index("id").select(t.collect_schema().names()),
    "running sum": lambda t: t.with_columns(HEALTH.cum_sum()),
    "unique": lambda t: t.unique("min_health", keep="first", maintain_order=True),
    "concat": lambda t: pl.concat([t, t.head(10)]),
    "semi join": lambda t: t.join(
        t.select(id=HEALTH.cast(t.collect_schema()["id"], strict=False)),
        on="id",
        how="semi",
        maintain_order="left",
    ),
}
ENDINGS = {
    "all": lambda t: t,
    "two columns": lambda t: t.select("error_reason", "id"),
    "length": lambda t: t.select(pl.len()),
    "length of an index": lambda t: t.with_row_index().select(pl.len()),
    "index alone": lambda t: t.with_row_index().select("index"),
    "literal": lambda t: t.with_columns(one=1).select("one"),
    "cross join": lambda t: t.join(PAIR, how="cross").select("side").sort("side"),
    "groups": lambda t: t.group_by("moves").agg(HEALTH.sum()).sort("moves"),
}


@pytest.fixture(scope="module")
def frames(client):
    """The same levels, solved lazily and eagerly. They fill more than one part."""
    grids = [None if n % 500 == 7 else [[-(n % 101)] * (1 + n % 2)] for n in range(6000)]
    levels = pl.DataFrame({"id": range(6000), "grid": grids})
    lazy = client.solve_table(levels.lazy(), route=True, errors="keep")
    return lazy, client.solve_table(levels, route=True, errors="keep").lazy()


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_lazy_frame_answers_queries_as_an_eager_one_does(frames, ending, engine):
    rng = random.Random(ending)
    for count in 0, 1, 1, 1, 2, 2, 2, 3, 3, 4:
        names = rng.sample(list(STEPS), count)
        lazy, eager = frames
        for step in [*map(STEPS.get, names), ENDINGS[ending]]:
            lazy, eager = step(lazy), step(eager)
        print(names)  # pytest shows it after a failure.
        assert_frame_equal(lazy.collect(engine=engine), eager.collect(engine=engine))


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
def test_a_bad_grid_raises_the_packages_error(client, engine, tmp_path):
    solved = client.solve_table(pl.LazyFrame({"grid": [DUNGEON, None]}))
    assert failure(solved.collect, engine=engine).reason == "EMPTY_GRID"
    assert failure(solved.sink_parquet, tmp_path / "out", engine=engine).reason == "EMPTY_GRID"


def test_an_older_polars_is_refused_for_lazy_frames_alone(client, monkeypatch):
    monkeypatch.setattr(pl, "__version__", "1.44.2")
    levels = pl.DataFrame({"grid": [DUNGEON]})
    with pytest.raises(ImportError, match=r"needs Polars 2\.0\.0 or later.*this is 1\.44\.2"):
        client.solve_table(levels.lazy())
    assert client.solve_table(levels)["min_health"].to_list() == [7]


CTRL_C = """
import signal; signal.signal(signal.SIGINT, signal.default_int_handler)
import os, sys, time, polars as pl
from dungeon_client import Client

with Client(sys.argv[1], metadata={"pid": str(os.getpid())}, stall_timeout=600) as client:
    solved = client.solve_table(pl.LazyFrame({"grid": [[[-1]]] * 2}))
    try:
        try:
            solved.collect(engine=sys.argv[2])
        finally:
            time.sleep(0.01)  # Polars raises its own KeyboardInterrupt, and then Python does.
    except KeyboardInterrupt:
        print("interrupted")
"""


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
def test_one_ctrl_c_ends_a_query_that_waits_for_the_server(start_mock, engine):
    def interrupt(request, context, real):
        ended = threading.Event()
        context.add_callback(ended.set)
        os.kill(int(dict(context.invocation_metadata())["pid"]), signal.SIGINT)
        ended.wait()
        return []

    assert python(CTRL_C, start_mock(SolveStack=interrupt), engine) == "interrupted\n"


def test_a_lazy_frame_is_solved_only_when_it_is_collected(start_server):
    server = start_server()
    frame = pl.DataFrame({"grid": [[[-n]] for n in range(10_000)], "id": range(10_000)})
    with Client(server.address) as client:
        solved = client.solve_table(frame.lazy())
        assert solved.collect_schema()["min_health"] == pl.Int64
        assert server.metric("dungeon_grids_total") == 0
        assert solved.head(3).collect()["min_health"].to_list() == [1, 2, 3]
        assert server.metric("dungeon_grids_total") == 3
    with pytest.raises(ValueError, match="read streams and lazy tables before you close it"):
        solved.collect()


def test_many_small_grids_take_few_calls(start_mock):
    calls = []

    def count(request, context, real):
        calls.append(request.count)
        return real(request)

    numbers = pl.DataFrame({"id": range(100_000)})
    frame = numbers.with_columns(grid=(-pl.col("id")).reshape((-1, 1, 1)))
    with Client(start_mock(SolveStack=count)) as client:
        solved = client.solve_table(frame.lazy()).collect()
    assert solved["min_health"].to_list() == list(range(1, 100_001))
    assert calls[0] == 4096
    assert len(calls) <= 6


def test_lazy_polars_on_one_thread(tmp_path, monkeypatch):
    monkeypatch.setenv("POLARS_MAX_THREADS", "1")
    pq.write_table(pa.table({"grid": [DUNGEON] * 30_000}), tmp_path / "in", 1000)
    code = """
import polars as pl
from dungeon_client import Client
with Client.local() as client:
    solved = client.solve_table(pl.scan_parquet("in"))
    print(solved.filter(pl.col("min_health") == 7).head(1).collect().height)
    solved.sink_parquet("out")
"""
    assert python(code, cwd=tmp_path) == "1\n"
    assert pq.read_table(tmp_path / "out")["min_health"].to_pylist() == [7] * 30_000


def test_python_may_exit_while_polars_is_reading_ahead(start_mock):
    calls, cancelled = itertools.count(), threading.Event()

    def hold_the_second(request, context, real):
        if next(calls) and context.add_callback(cancelled.set):
            cancelled.wait()
        return real(request)

    code = """
import atexit, sys, traceback, polars as pl
@atexit.register
def last():
    stacks = map(traceback.extract_stack, sys._current_frames().values())
    print("solving:", any(frame.name == "solve_many" for stack in stacks for frame in stack))
from dungeon_client import Client
solved = Client(sys.argv[1]).solve_table(pl.LazyFrame({"grid": [[[-1]]] * 20_000}))
print(solved.filter(pl.col("min_health") == 2).head(1).collect().height)
"""
    assert python(code, start_mock(SolveStack=hold_the_second)) == "1\nsolving: False\n"
