"""Scored Parquet from each tool's writer to each tool's reader, and the guide's nightly job."""

import json
import os
import subprocess
import uuid
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

GRIDS = [[[-1, 0]], [[1, 2], [3]], [[-4], [0]], None]
RAGGED = "row 2 has 1 cell; expected 2, as in row 1"
ADDED = {
    "min_health": [2, None, 5, None],
    "moves": ["R", None, "D", None],
    "error_reason": [None, "RAGGED_GRID", None, "EMPTY_GRID"],
    "error": [None, RAGGED, None, "the grid is null"],
}
MOMENTS = [datetime(2024, 2, day, 1, 2, 3) for day in (1, 2, 3)] + [None]


def many_types():
    return pa.table(
        {
            "id": [{"world": n, "tags": ["a"] * n} for n in range(4)],
            "biome": pa.array(["ice", "crypt", "ice", None]).dictionary_encode(),
            "grid": GRIDS,
            "made": pa.array(MOMENTS, pa.timestamp("us", "Asia/Tokyo")),
            "local": pa.array(MOMENTS, pa.timestamp("ms")),
            "day": [date(2024, 2, 29)] * 4,
            "hour": [time(1, 2, 3)] * 4,
            "played": [timedelta(seconds=n) for n in range(4)],
            "price": pa.array([Decimal("1.25")] * 4, pa.decimal128(20, 2)),
            "weight": [0.5, -0.0, None, 1e300],
            "small": pa.array([1, 2, 3, 255], pa.uint8()),
            "won": [True, False, None, True],
            "note": pa.array(["é", "", None, "x"], pa.large_string()),
            "pair": pa.array([[1, 2]] * 4, pa.list_(pa.int16(), 2)),
            "loot": pa.array([[("gold", 3)]] * 4, pa.map_(pa.string(), pa.int32())),
        }
    ).replace_schema_metadata({"owner": "design"})


def frame():
    return pd.DataFrame(
        {
            "grid": GRIDS,
            "tier": pd.Categorical(["low", "high", "low", "low"], ["low", "high"], ordered=True),
            "made": pd.to_datetime(MOMENTS).tz_localize("Europe/Paris"),
            "count": pd.array([1, None, 3, 4], "Int32"),
            "month": pd.period_range("2024-01", periods=4, freq="M"),
        }
    )


def with_pyarrow(**options):
    table = many_types().append_column("key", pa.array([uuid.UUID(int=7).bytes] * 4, pa.uuid()))
    return lambda path: pq.write_table(table, path, **options)


WRITERS = {
    "pyarrow": with_pyarrow(),
    "pyarrow-groups": with_pyarrow(row_group_size=3, write_page_index=True, compression="zstd"),
    "pyarrow-v2": with_pyarrow(data_page_version="2.0", write_page_checksum=True),
    "pyarrow-bare": with_pyarrow(store_schema=False, use_deprecated_int96_timestamps=True),
    "polars": lambda path: (
        pl.from_arrow(many_types())
        .with_columns(tier=pl.lit("low", pl.Enum(["low", "high"])))
        .write_parquet(path)
    ),
    # Polars cannot read DuckDB's intervals.
    "duckdb": lambda path: duckdb.from_arrow(many_types().drop("played")).write_parquet(str(path)),
    "pandas": lambda path: frame().to_parquet(path),
    "pandas-range": lambda path: frame().set_axis(pd.RangeIndex(9, 1, -2)).to_parquet(path),
    "pandas-index": lambda path: frame().set_index(["tier", "made"]).to_parquet(path),
}


def score(source, *flags):
    scored = source.with_name("scored.parquet")
    assert subprocess.call(["dungeon", "batch", source, "--route", "-o", scored, *flags]) == 1
    return scored


@pytest.fixture(scope="module", params=WRITERS)
def files(request, tmp_path_factory):
    source = tmp_path_factory.mktemp(request.param) / "levels.parquet"
    WRITERS[request.param](source)
    return source, score(source)


def assert_extends(before, after):
    assert after.column_names == before.column_names + list(ADDED)
    assert after.select(before.column_names).equals(before)
    assert after.select(list(ADDED)).to_pydict() == ADDED


def test_pyarrow_reads_the_same_table(files):
    before, after = map(pq.read_table, files)
    assert_extends(before, after)
    assert after.schema.types[-4:] == [pa.int64(), pa.string(), pa.string(), pa.string()]
    owners = [(table.schema.metadata or {}).get(b"owner") for table in (before, after)]
    assert owners[0] == owners[1]


def test_duckdb_reads_the_same_table(files):
    before, after = (duckdb.read_parquet(str(path)) for path in files)
    assert after.types[:-4] == before.types
    assert_extends(pa.table(before), pa.table(after))


def test_polars_reads_the_same_table(files):
    before, after = map(pl.read_parquet, files)
    assert after.columns == before.columns + list(ADDED)
    assert after.drop(*ADDED).schema == before.schema
    assert after.drop(*ADDED).to_dicts() == before.to_dicts()
    assert after.select(*ADDED).to_dict(as_series=False) == ADDED


def test_pandas_reads_the_same_table(files):
    before, after = map(pd.read_parquet, files)
    pd.testing.assert_frame_equal(after.drop(columns=list(ADDED)), before)
    assert pa.Table.from_pandas(after[list(ADDED)], preserve_index=False).to_pydict() == ADDED
    if pq.read_schema(files[0]).pandas_metadata:
        assert after["min_health"].dtype == "Int64"


def test_filters_find_their_rows(tmp_path):
    WRITERS["pyarrow-groups"](tmp_path / "levels.parquet")
    scored = score(tmp_path / "levels.parquet")
    for column, value in ("small", 255), ("weight", 1e300), ("note", "é"), ("min_health", 5):
        assert len(pq.read_table(scored, filters=[(column, "=", value)])) == 1
        assert len(pl.scan_parquet(scored).filter(pl.col(column) == value).collect()) == 1
        assert len(duckdb.read_parquet(str(scored)).filter(f"{column} = {value!r}")) == 1


def test_pandas_reads_a_table_whose_columns_were_numbered(tmp_path):
    pd.DataFrame({0: range(4), 1: GRIDS}).to_parquet(tmp_path / "levels.parquet")
    scored = score(tmp_path / "levels.parquet", "--grid-column", "1")
    assert list(pd.read_parquet(scored).columns) == ["0", "1", *ADDED]


@pytest.mark.parametrize(("rows", "code"), [(0, 0), (2, 1)])
def test_a_column_that_pandas_could_give_no_type_is_scored(rows, code, tmp_path):
    source, scored = tmp_path / "levels.parquet", tmp_path / "scored.parquet"
    pd.DataFrame({"grid": pd.Series([None] * rows, dtype=object)}).to_parquet(source)
    assert subprocess.call(["dungeon", "batch", source, "-o", scored]) == code
    assert list(pd.read_parquet(scored)["error_reason"]) == ["EMPTY_GRID"] * rows


def test_sparks_own_schema_lists_the_new_columns(tmp_path):
    subprocess.check_call(["dungeon", "batch", "tests/cases/datasets/spark", "-o", f"{tmp_path}/"])
    metadata = pq.read_metadata(next(tmp_path.glob("*.parquet"))).metadata
    fields = json.loads(metadata[b"org.apache.spark.sql.parquet.row.metadata"])["fields"]
    added = [("min_health", "long"), ("error_reason", "string"), ("error", "string")]
    assert [(field["name"], field["type"]) for field in fields[2:]] == added


PARTS, PART_LEVELS = 6, 500


def write_part(night, number, column="grid", ragged=False):
    """The answer for each level is its id plus 1."""
    ids = range(number * PART_LEVELS, (number + 1) * PART_LEVELS)
    grids = [[[0, 0], [0, -n]] for n in ids]
    if ragged:
        grids[7] = [[1, 2], [3]]
    pq.write_table(pa.table({"id": ids, column: grids}), night / f"part-{number}.parquet")


def write_night(night, column="grid"):
    night.mkdir(exist_ok=True)
    for number in range(PARTS):
        write_part(night, number, column)


def run_nightly_job(folder):
    job = os.environ["NIGHTLY_JOB"]
    return subprocess.run(job, shell=True, cwd=folder, capture_output=True, text=True, check=False)


def right_answers(scored):
    return sum(
        len(pl.read_parquet(part).filter(pl.col("min_health") == pl.col("id") + 1))
        for part in scored.glob("*.parquet")
    )


# What happens, the exit code, the levels that are answered, and what the summary says.
NIGHTS = {
    "one ragged level": (lambda it: write_part(it, 3, ragged=True), 1, 2999, "1 of 3000 grids"),
    "one part cut short": (lambda it: os.truncate(it / "part-3.parquet", 900), 2, 2500, "1 of 6 f"),
    "the column renamed": (lambda it: write_night(it, "rooms"), 2, 0, "6 of 6 files"),
    "one part of no bytes": (lambda it: os.truncate(it / "part-3.parquet", 0), 2, 2500, "1 of 6 f"),
    "a stats.csv": (
        lambda it: (it / "stats.csv").write_text("biome,levels\nice,399\n"),
        0,
        3000,
        "",
    ),
}


@pytest.mark.parametrize("name", NIGHTS)
def test_the_nightly_job_has_an_exit_code_to_trust(name, tmp_path):
    mishap, code, answered, summary = NIGHTS[name]
    night, scored = tmp_path / "night", tmp_path / "scored"
    write_night(night)
    mishap(night)
    ran = run_nightly_job(tmp_path)
    assert (ran.returncode, right_answers(scored)) == (code, answered)
    assert summary in ran.stderr
    assert (scored / "_SUCCESS").exists() == (code < 2)

    write_night(night)
    assert run_nightly_job(tmp_path).returncode == 0
    assert right_answers(scored) == len(pq.read_table(scored)) == PARTS * PART_LEVELS
    assert (scored / "_SUCCESS").exists()
