"""Columns of Polars and pandas."""

import os
import signal
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import DUNGEON, assert_solved, failure, python, random_grids

from dungeon_client import _input

GRIDS = random_grids(30)


@pytest.fixture
def levels(tmp_path):
    pq.write_table(pa.table({"grid": [*GRIDS, None, [[1, None]]]}), tmp_path / "levels", 10)
    return tmp_path / "levels"


def check_column(client, column):
    many = client.solve_many(column[4:], errors="keep")
    assert_solved(GRIDS[4:], many.min_health[:-2])
    assert [error.reason for error in many.errors.values()] == ["EMPTY_GRID", "BAD_CELL"]


def test_columns_backed_by_arrow_go_whole(client, levels, monkeypatch):
    monkeypatch.setattr(_input, "as_array", lambda _: pytest.fail("a grid was read alone"))
    check_column(client, pl.read_parquet(levels)["grid"])
    check_column(client, pd.read_parquet(levels, dtype_backend="pyarrow")["grid"])
    fixed = pl.Series([DUNGEON] * 3, dtype=pl.Array(pl.Int8, (3, 3)))
    assert client.solve_many(fixed[1:]).min_health.tolist() == [7, 7]


def test_columns_of_objects(client, levels):
    check_column(client, pd.read_parquet(levels)["grid"])
    check_column(client, list(pl.read_parquet(levels)["grid"]))


def test_polars_types_that_arrow_lacks(client):
    objects = pl.Series([np.array(grid) for grid in GRIDS], dtype=pl.Object)
    for column in objects, pl.Series(GRIDS, dtype=pl.List(pl.List(pl.Int128))):
        assert_solved(GRIDS, client.solve_many(column).min_health)


@pytest.mark.parametrize("null", [None, pd.NA, np.nan])
def test_each_null_of_pandas_is_an_empty_grid(client, null):
    column = pd.Series([DUNGEON, null])
    assert failure(client.solve_many, column).reason == "EMPTY_GRID"
    assert failure(list, client.stream(column)).reason == "EMPTY_GRID"


def test_a_bad_level_is_not_beatable_though_the_mask_is_dropped(client):
    levels = pd.DataFrame({"grid": [DUNGEON, [[1, 2], [3]], None]})
    beatable = client.solve_many(levels["grid"], errors="keep").min_health <= 100
    assert levels[beatable].index.tolist() == np.flatnonzero(beatable.data).tolist() == [0]


def test_a_frame_keeps_the_types_of_its_columns(client):
    for frame in pd.DataFrame, pl.DataFrame:
        error = failure(client.solve, frame({"a": [-3], "b": [True]}))
        assert error.message.startswith("row 1, column 2 is True")


def test_a_frame_is_one_grid_and_not_many(client):
    for frame in pd.DataFrame(DUNGEON), pl.DataFrame(DUNGEON, orient="row"):
        assert client.solve(frame).min_health == 7
        with pytest.raises(TypeError, match="one column of a table"):
            client.solve_many(frame)
    assert failure(client.solve, pd.DataFrame([[1, None]], dtype="Int64")).reason == "BAD_CELL"


def nested(*rows):
    """A grid as `pd.read_parquet` gives it: an array that holds an array for each row."""
    grid = np.empty(len(rows), object)
    for index, row in enumerate(rows):
        grid[index] = np.array(row) if type(row) is list else row
    return grid


def test_a_column_of_nested_arrays_goes_whole(client, levels, monkeypatch):
    read, alone = _input.as_array, []
    monkeypatch.setattr(_input, "as_array", lambda g, **o: alone.append(g) or read(g, **o))
    check_column(client, pd.read_parquet(levels)["grid"])
    assert [grid is None for grid in alone] == [True]


@pytest.mark.parametrize(
    "odd",
    [
        *(nested([1, 2], row) for row in ([True, False], [1.5, 0], [2**53 + 1, 0], [3], None)),
        *(nested([1, 2], row) for row in (np.ma.masked_equal([1, -9], -9), (-5, True), b"12")),
        *(nested([1, 2], np.array([-9, 2]).astype(t)) for t in ("i1", "u8", ">i8", "m8[s]", "O")),
        *(nested([[1, 2]]), nested(np.array(5)), nested([True]), nested([]), nested()),
        *(np.array(DUNGEON), np.array([1, 2]), DUNGEON, "[[-6]]"),
    ],
)
def test_an_odd_grid_among_nested_arrays_is_read_as_it_would_be_alone(client, odd):
    for grids in [nested(*DUNGEON), odd, nested([-1])], [odd, odd]:
        column = pd.Series([None] * len(grids), dtype=object)
        for index, grid in enumerate(grids):
            column.array[index] = grid
        found, expected = (
            [(r.min_health, str(r.error)) for r in results]
            for results in (
                client.solve_many(column, errors="keep"),
                client.stream(grids, errors="keep"),
            )
        )
        assert found == expected


@pytest.mark.parametrize(
    "call",
    [
        "solve(np.zeros((99, 99)))",
        "solve_many([[[1]]])",
        "stream([[[1]]]).__next__()",
        "stream(iter([[[1]]])).__next__()",
    ],
)
@pytest.mark.parametrize("blocked", [[], [signal.SIGINT.value]], ids=["main thread", "another"])
def test_a_ctrl_c_ends_a_wait_whichever_thread_it_lands_on(start_mock, call, blocked):
    ended = threading.Event()

    def interrupt(request, context, real):
        context.add_callback(ended.set)
        os.kill(int(dict(context.invocation_metadata())["pid"]), signal.SIGINT)
        ended.wait()
        return []

    code = f"""
import os, signal, sys, threading, numpy as np
import polars  # It sets SA_RESTART.
from dungeon_client import Client
threading.Thread(target=threading.Event().wait, daemon=True).start()
signal.pthread_sigmask(signal.SIG_BLOCK, {blocked})
with Client(sys.argv[1], metadata={{"pid": str(os.getpid())}}, stall_timeout=600) as client:
    try:
        client.{call}
    except KeyboardInterrupt:
        print("interrupted")
"""
    assert python(code, start_mock(GetInfo=interrupt)) == "interrupted\n"
