"""`solve_table` gives back the table that it was given, with the answers on the right rows."""

import asyncio
import datetime
import itertools
import json

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import DUNGEON, assert_solved, failure, random_grids

from dungeon_client import AsyncClient

GOOD = random_grids(20)
GRIDS = [*GOOD[:7], [[1, 2], [3]], *GOOD[7:], None]
ADDED = ["min_health", "moves", "error_reason", "error"]

# How to make each kind from an Arrow table, what comes back, and how to read that.
KINDS = {
    "table": (lambda t: pa.concat_tables([t[:3], t[3:]]), pa.Table, lambda t: t),
    "batch": (lambda t: pa.record_batch(t.to_pydict(), t.schema), pa.RecordBatch, pa.table),
    "reader": (
        lambda t: t.to_reader(len(t) // 5 + 1),
        pa.RecordBatchReader,
        lambda t: t.read_all(),
    ),
    "duckdb": (
        lambda t: duckdb.connect().from_arrow(t),
        pa.RecordBatchReader,
        lambda t: t.read_all(),
    ),
    "pandas": (lambda t: t.to_pandas(), pd.DataFrame, pa.table),
    "pandas-arrow": (lambda t: t.to_pandas(types_mapper=pd.ArrowDtype), pd.DataFrame, pa.table),
    "polars": (pl.from_arrow, pl.DataFrame, pl.DataFrame.to_arrow),
    "lazy": (lambda t: pl.from_arrow(t).lazy(), pl.LazyFrame, lambda t: t.collect().to_arrow()),
}
each_kind = pytest.mark.parametrize("make, kind, read", KINDS.values(), ids=KINDS)


def levels(grids=GRIDS, column="grid"):
    grids = pa.array(grids, pa.list_(pa.list_(pa.int64()))) if type(grids) is list else grids
    return pa.table({column: grids, "id": pa.array(range(len(grids)), pa.int16())})


@each_kind
def test_a_table_comes_back_with_its_answers(client, make, kind, read):
    solved = client.solve_table(make(levels(column="rooms")), "rooms", route=True, errors="keep")
    assert isinstance(solved, kind)
    table = read(solved)
    assert table.column_names == ["rooms", "id", *ADDED]
    assert (table["id"].type, table["min_health"].type) == (pa.int16(), pa.int64())
    assert table.select(["rooms", "id"]).to_pydict() == levels(column="rooms").to_pydict()
    rows = table.select(ADDED).to_pylist()
    null, ragged = rows.pop(), rows.pop(7)
    assert list(null.values()) == [None, None, "EMPTY_GRID", "the grid is null"]
    assert list(ragged.values())[:3] == [None, None, "RAGGED_GRID"]
    assert_solved(GOOD, [row["min_health"] for row in rows], [row["moves"] for row in rows])
    assert {(row["error_reason"], row["error"]) for row in rows} == {(None, None)}


@each_kind
@pytest.mark.parametrize("grids", [GOOD, []], ids=["rows", "no rows"])
def test_only_the_columns_that_were_asked_for_are_added(client, make, kind, read, grids):
    for route, errors in itertools.product([False, True], ["raise", "keep"]):
        table = read(client.solve_table(make(levels(grids)), route=route, errors=errors))
        added = ADDED[: 1 + route] + ADDED[2:] * (errors == "keep")
        assert table.column_names[2:] == added
        assert all("string" in str(table[name].type) for name in added[1:])
        assert_solved(grids, table["min_health"].to_pylist())


@each_kind
def test_an_error_names_the_row_of_the_whole_table(client, make, kind, read):
    table = make(levels([DUNGEON] * 5000 + [[[1], []]]))
    error = failure(lambda: read(client.solve_table(table)))
    assert (error.reason, error.metadata["grid"]) == ("RAGGED_GRID", "5001")


@each_kind
def test_names_are_checked_at_once(client, make, kind, read):
    with pytest.raises(ValueError, match=r"no columns named 'grid'.*'rooms', 'id'"):
        client.solve_table(make(levels(column="rooms")))
    clashing = levels(GOOD).rename_columns(["grid", "moves"])
    with pytest.raises(ValueError, match=r"already has the columns \['moves'\]"):
        client.solve_table(make(clashing), route=True)
    assert read(client.solve_table(make(clashing)))["moves"].to_pylist() == list(range(20))


@each_kind
def test_json_text(client, make, kind, read):
    texts = pa.array([*map(json.dumps, GOOD), None, "[[1,"])
    table = read(client.solve_table(make(levels(texts)), errors="keep"))
    assert_solved(GOOD, table["min_health"].to_pylist()[:-2])
    assert table["error_reason"].to_pylist()[-2:] == ["EMPTY_GRID", "MALFORMED_INPUT"]


@each_kind
def test_the_progress_bar_counts_the_whole_table(client, make, kind, read, capsys):
    read(client.solve_table(make(levels([DUNGEON] * 250)), progress=True))
    assert "250" in capsys.readouterr().err.split("\r")[-1]


@each_kind
def test_asyncio(make, kind, read):
    async def main():
        async with AsyncClient.local(timeout=120) as client:
            solved = await client.solve_table(make(levels(GOOD)))
            assert isinstance(solved, kind)
            return await asyncio.to_thread(read, solved)

    assert_solved(GOOD, asyncio.run(main())["min_health"].to_pylist())


@pytest.mark.parametrize(
    "index",
    [
        np.random.default_rng(1).permutation(22),
        [5] * 11 + [2] * 11,
        pd.MultiIndex.from_product([["b", "a"], range(11)], names=["world", "min_health"]),
        pd.date_range("2020-01-01", periods=22, tz="UTC")[::-1],
    ],
    ids=["shuffled", "repeats", "levels", "dates"],
)
def test_pandas_keeps_its_index_and_its_columns(client, index):
    frame = pd.DataFrame({"grid": GRIDS, 7: pd.Categorical(["a", "b"] * 11), "any": [{1}, 2] * 11})
    frame = frame.set_axis(index)
    frame.attrs["source"] = "test"
    before = frame.copy()
    solved = client.solve_table(frame, errors="keep")
    pd.testing.assert_frame_equal(solved.iloc[:, :3], before)
    assert solved.attrs == before.attrs
    beatable = solved[solved["min_health"] <= 10**6]
    assert beatable["grid"].tolist() == GOOD
    assert_solved(GOOD, beatable["min_health"])
    solved.iloc[0, 1] = "b"
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    "labels",
    [
        pd.RangeIndex(2),
        pd.Index(["grid", pd.NA], dtype="string"),
        pd.Index([("a", 1), ()], tupleize_cols=False),
        pd.MultiIndex.from_tuples([("z", "grid"), ("a", "id")]),
    ],
    ids=["numbers", "null", "tuples", "levels"],
)
def test_pandas_columns_may_have_any_labels(client, labels):
    frame = levels(GOOD).to_pandas().set_axis(labels, axis=1)
    solved = client.solve_table(frame, labels[0], route=True)
    assert_solved(GOOD, solved["min_health"], solved["moves"])
    assert (frame.shape[1], solved.shape[1]) == (2, 4)
    with pytest.raises(ValueError, match="already has the columns"):
        client.solve_table(solved, labels[0])


def test_a_lazy_frames_names_are_not_patterns(client):
    frame = pl.LazyFrame({"grid": [DUNGEON], "*": 1, "^a$": 2})
    solved = client.solve_table(frame).drop("grid").collect()
    assert solved.to_dicts() == [{"*": 1, "^a$": 2, "min_health": 7}]


@pytest.mark.parametrize("column", [pl.col("grid"), pd.Series([DUNGEON]), ["grid"]])
def test_a_column_is_given_by_its_name(client, column):
    with pytest.raises(TypeError, match=f"{type(column).__name__}; expected the name of a column"):
        client.solve_table(levels(), column)


def test_a_name_that_two_columns_share(client):
    names = ["grid", "grid"]
    for twice in levels().rename_columns(names), levels().to_pandas().set_axis(names, axis=1):
        with pytest.raises(ValueError, match="2 columns named 'grid'"):
            client.solve_table(twice)


def test_polars_keeps_types_that_arrow_lacks(client):
    frame = pl.DataFrame({"grid": [DUNGEON], "big": pl.Series([2**100], dtype=pl.Int128)})
    frame = frame.with_columns(kind=pl.lit("a", pl.Enum(["b", "a"])))
    for solved in client.solve_table(frame), client.solve_table(frame.lazy()).collect():
        assert solved.schema == {**frame.schema, "min_health": pl.Int64}
        assert solved.rows() == [(DUNGEON, 2**100, "a", 7)]
    assert frame.width == 3


def test_arrow_keeps_its_metadata(client):
    table = levels(GOOD).replace_schema_metadata({"source": "test"})
    for solved in map(client.solve_table, (table, table.to_batches()[0], table.to_reader())):
        assert solved.schema.metadata == {b"source": b"test"}


def test_a_reader_is_solved_as_it_is_read(client):
    batch, taken = levels([DUNGEON]).to_batches()[0], itertools.count()
    solved = client.solve_table(
        pa.RecordBatchReader.from_batches(batch.schema, (batch for _ in taken))
    )
    assert [solved.read_next_batch()["min_health"].to_pylist() for _ in "12"] == [[7], [7]]
    assert next(taken) == 2


def test_tensors_keep_their_shape_in_any_table(client):
    stack = np.random.default_rng(1).integers(-9, 9, (5, 2, 3))
    table = levels(pa.FixedShapeTensorArray.from_numpy_ndarray(stack))
    for name in "table", "reader", "pandas-arrow", "polars", "lazy":
        make, _, read = KINDS[name]
        solved = read(client.solve_table(make(table), route=True))
        assert_solved(stack.tolist(), solved["min_health"].to_pylist(), solved["moves"].to_pylist())


@pytest.mark.parametrize(
    "table",
    [
        [DUNGEON],
        {"grid": [DUNGEON]},
        "levels.parquet",
        None,
        pl.Series([DUNGEON]),
        levels()["grid"],
    ],
    ids=lambda table: type(table).__name__,
)
def test_what_is_not_a_table_is_named(client, table):
    assert f"of type {type(table).__name__};" in failure(client.solve_table, table).message


def test_a_column_that_holds_no_grids_is_named(client):
    error = failure(client.solve_table, levels(pa.array([datetime.date(2020, 1, 1)])))
    assert error.reason == "MALFORMED_INPUT" and "date32" in error.message
