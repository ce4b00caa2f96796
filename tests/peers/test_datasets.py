"""A job of many pages and row groups, from each tool's writer to each tool's reader."""

import json
import random
import subprocess
from datetime import date, datetime

import deltalake
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.sql import SqlCatalog

COUNT, FIRST_ERROR = 40_000, 30_000


def min_health(grid):
    need = [float("inf")] * (len(grid[0]) - 1) + [1, float("inf")]
    for row in reversed(grid):
        for col in reversed(range(len(row))):
            need[col] = max(1, min(need[col], need[col + 1]) - row[col])
    return need[0]


@pytest.fixture(scope="module")
def job():
    rng = random.Random(13)
    shapes = [(rng.randint(1, 6), rng.randint(1, 9)) for _ in range(COUNT)]
    shapes[7] = (500, 500)
    grids = [[rng.choices(range(-99, 60), k=cols) for _ in range(rows)] for rows, cols in shapes]
    answers = [min_health(grid) for grid in grids]
    bad = [None, [[1, 2], [3]], [[2**31]], [[1, None]], []]
    grids[FIRST_ERROR : FIRST_ERROR + len(bad)] = bad
    answers[FIRST_ERROR : FIRST_ERROR + len(bad)] = [None] * len(bad)
    return pa.table({"id": [f"level {n}" for n in range(COUNT)], "grid": grids}), answers


def as_text(table):
    texts = [None if grid is None else json.dumps(grid) for grid in table["grid"].to_pylist()]
    return table.set_column(1, "grid", pa.array(texts))


def with_duckdb(options):
    return lambda table, path: duckdb.from_arrow(table).query("t", f"COPY t TO '{path}' {options}")


WRITERS = {
    "pyarrow": pq.write_table,
    "pyarrow-small-pages": lambda table, path: pq.write_table(
        table, path, row_group_size=9000, data_page_size=500, use_dictionary=False
    ),
    "pyarrow-v2": lambda table, path: pq.write_table(table, path, data_page_version="2.0"),
    "pyarrow-text": lambda table, path: pq.write_table(as_text(table), path, compression="gzip"),
    "pyarrow-folder": pq.write_to_dataset,
    "polars": lambda table, path: pl.from_arrow(table).write_parquet(path),
    "polars-jsonl": lambda table, path: pl.from_arrow(table).write_ndjson(path),
    "duckdb": with_duckdb("(FORMAT parquet)"),
    "duckdb-v2": with_duckdb("(FORMAT parquet, PARQUET_VERSION v2, COMPRESSION lz4)"),
    "duckdb-csv": with_duckdb("(FORMAT csv, COMPRESSION zstd)"),
    "pandas-csv": lambda table, path: as_text(table).to_pandas().to_csv(path, compression="gzip"),
}
READERS = {
    "pandas": lambda path: pa.Table.from_pandas(
        pd.read_json(path, lines=True, engine="pyarrow", dtype_backend="pyarrow")
    ),
    "polars": lambda path: pl.read_ndjson(path).to_arrow(),
    "duckdb": lambda path: pa.table(duckdb.read_json(path)),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_dataset_is_solved_and_its_answers_load(job, writer, tmp_path):
    (table, answers), dataset, output = job, str(tmp_path / "in"), str(tmp_path / "out.jsonl")
    WRITERS[writer](table, dataset)
    assert subprocess.call(["dungeon", "batch", dataset, "--flat", "--route", "-o", output]) == 1
    for read in READERS.values():
        found = read(output).to_pydict()
        assert found["id"] == table["id"].to_pylist()
        assert found["min_health"] == answers
        assert found["error_reason"][FIRST_ERROR + 1] == "RAGGED_GRID"
        assert [bool(error) for error in found["error"]] == [it is None for it in answers]


@pytest.mark.parametrize("writer", [it for it in WRITERS if "csv" not in it and "json" not in it])
def test_a_dataset_comes_back_scored(job, writer, tmp_path):
    (table, answers), dataset = job, str(tmp_path / "in")
    WRITERS[writer](table, dataset)
    assert batch(dataset, "--route", "-o", f"{tmp_path}/out/").returncode == 1
    scored = pq.read_table(tmp_path / "out")
    assert scored.select(["id", "grid"]).equals(pq.read_table(dataset))
    assert scored["min_health"].to_pylist() == answers


def batch(*inputs):
    return subprocess.run(
        ["dungeon", "batch", *inputs], capture_output=True, text=True, check=False
    )


def ids_and_answers(*inputs):
    ran = batch(*inputs)
    assert (ran.returncode, ran.stderr) == (0, "")
    lines = map(json.loads, ran.stdout.splitlines())
    return {line["min_health"]: line.get("id") for line in lines}


def levels(ids):
    """The nth grid's answer is n + 1."""
    return pa.table({"id": ids, "day": [1, 1, 2], "grid": [[[0]], [[-1]], [[-2]]]})


def assert_refused(kind, *folders):
    for folder in folders:
        ran = batch(folder)
        assert (ran.returncode, ran.stdout) == (2, "")
        assert kind in ran.stderr
        assert "solve_table" in ran.stderr


def test_a_delta_table_and_its_partitions_are_refused(tmp_path):
    deltalake.write_deltalake(tmp_path, levels([1, 2, 3]), partition_by=["day"])
    deltalake.DeltaTable(tmp_path).delete("id = 2")
    assert_refused("Delta", tmp_path, tmp_path / "day=1", *tmp_path.glob("day=1/*"))


def test_an_iceberg_table_and_its_data_are_refused(tmp_path):
    catalog = SqlCatalog("test", uri="sqlite:///:memory:", warehouse=tmp_path.as_uri())
    catalog.create_namespace("game")
    table = catalog.create_table("game.levels", levels([1, 2, 3]).schema)
    table.append(levels([1, 2, 3]))
    table.delete("id = 2")
    (data,) = tmp_path.glob("*/levels/data")
    assert_refused("Iceberg", tmp_path, data.parent, data)


PARTITIONERS = {
    "pyarrow": lambda table, path: pq.write_to_dataset(table, path, ["id"]),
    "polars": lambda table, path: pl.from_arrow(table).write_parquet(path, partition_by="id"),
    "duckdb": with_duckdb("(FORMAT parquet, PARTITION_BY id)"),
}


@pytest.mark.parametrize("writer", PARTITIONERS)
@pytest.mark.parametrize("ids", [[7, -8, None], ["a/b c", "007", "é=%"]])
def test_ids_come_back_from_the_names_of_partitions(writer, ids, tmp_path):
    PARTITIONERS[writer](levels(ids), str(tmp_path / "in"))
    expected = dict(enumerate(ids, 1))
    assert ids_and_answers(tmp_path / "in") == expected
    assert ids_and_answers(*tmp_path.glob("in/*"), "--id-column", "id") == expected


@pytest.mark.parametrize(
    ("ids", "texts"),
    [
        ([101, 102, 103], [101, 102, 103]),
        ([5, 9, 2], [5, 9, 2]),
        ([date(2024, 2, 29)] * 3, ["2024-02-29"] * 3),
        ([datetime(2024, 2, 29, 1, 2, 3)] * 3, ["2024-02-29T01:02:03"] * 3),
        ([b"\xff", b"\x80\x00", b"text"], ["ff", "8000", "text"]),
    ],
)
def test_ids_come_back_from_a_pandas_index(ids, texts, tmp_path):
    levels(ids).to_pandas().set_index("id").to_parquet(tmp_path / "in")
    assert ids_and_answers(tmp_path / "in") == dict(enumerate(texts, 1))


def test_a_csv_of_some_numbered_columns_is_a_grid(tmp_path):
    pd.DataFrame([[9, 9, -4, 9, 9, 1], [9, 9, 3, 9, 9, -9]])[[2, 5]].to_csv(tmp_path / "in")
    assert ids_and_answers(tmp_path / "in") == {min_health([[-4, 1], [3, -9]]): None}
