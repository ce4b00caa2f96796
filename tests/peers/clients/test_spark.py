"""examples/spark, submitted by the documented commands in submit.sh."""

import os
import random
import signal
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import least_health, target, wait_for, walk

PARTITIONS = 10
ROWS = 12_007  # In each partition; more than one Arrow batch.

BAD_GRIDS = [
    (None, "EMPTY_GRID", "the grid is null"),
    ([], "EMPTY_GRID", ""),
    ([[], []], "EMPTY_GRID", ""),
    ([[1, 2], [3]], "RAGGED_GRID", "row 2"),
    ([[1, 2], [3], [4, 5, 6]], "RAGGED_GRID", "row 2"),
    ([[1], None], "RAGGED_GRID", "row 2 is null"),
    ([[1, 2], [3, None]], "BAD_CELL", "row 2, column 2 is null"),
    ([[1, 2**31]], "BAD_CELL", "row 1, column 2 is 2147483648"),
    ([[0] * 1001], "LIMIT_EXCEEDED", "max_cols"),
]

SPARK_DEFAULTS = """
spark.driver.host 127.0.0.1
spark.driver.bindAddress 127.0.0.1
spark.log.level WARN
spark.ui.enabled false
spark.master.rest.enabled false
# One partition a file.
spark.sql.files.openCostInBytes 128m
# Spark must not hide a failed resume by running the task again.
spark.task.maxFailures 1
# Work starts only when both executors are there.
spark.scheduler.minRegisteredResourcesRatio 1
spark.scheduler.maxRegisteredResourcesWaitingTime 300s
spark.cores.max 2
spark.eventLog.enabled true
spark.eventLog.compress false
spark.eventLog.rolling.enabled false
"""


@pytest.fixture
def submit(tmp_path):
    jobs = []

    def start(server, master, flags="--route"):
        (tmp_path / "events").mkdir()
        defaults = f"{SPARK_DEFAULTS}spark.eventLog.dir {tmp_path}/events\n"
        (tmp_path / "spark-defaults.conf").write_text(defaults)
        env = os.environ | {
            "INPUT": f"{tmp_path}/grids",
            "OUTPUT": f"{tmp_path}/answers",
            "MASTER": master,
            "DUNGEON_SERVER": server,
            # Short-lived JVMs start sooner without the optimising compiler.
            "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1",
            "SPARK_CONF_DIR": str(tmp_path),
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
        }
        commands = Path("submit.sh").read_text().replace("--route", flags)
        jobs.append(subprocess.Popen(["bash", "-ec", commands], env=env, process_group=0))
        return jobs[-1]

    (tmp_path / "grids").mkdir()
    yield start
    for job in jobs:
        if job.poll() is None:
            os.killpg(job.pid, signal.SIGKILL)


def write_grids(folder):
    """Returns each row's grid and outcome, by id: a health, or a reason and part of a message."""
    rng = random.Random(1)
    cases = [(grid, (reason, text)) for grid, reason, text in BAD_GRIDS]
    cases.append(([[-1] * 100] * 100, 200))  # Too large for a message.
    for _ in range(5000):
        rows, cols, size = rng.randint(1, 6), rng.randint(1, 6), rng.choice([9, 1000, 2**31])
        grid = [[rng.randrange(-size, size) for _ in range(cols)] for _ in range(rows)]
        cases.append((grid, least_health(grid)))
    grids = pa.array([grid for grid, _ in cases], pa.list_(pa.list_(pa.int64())))
    expected = []
    for partition in range(PARTITIONS):
        picks = rng.choices(range(len(cases)), k=ROWS)
        ids = range(len(expected), len(expected) + ROWS)
        table = pa.table({"id": ids, "grid": grids.take(picks)})
        pq.write_table(table, folder / f"{partition}.parquet")
        expected += [cases[pick] for pick in picks]
    assert {outcome for _, outcome in cases[: len(BAD_GRIDS)]} <= {pair[1] for pair in expected}
    return expected


def test_every_row_is_right_though_a_server_dies(start_server, submit, tmp_path):
    expected = write_grids(tmp_path / "grids")
    victim, survivor = (start_server("--max-message-bytes=8KiB", "--max-cols=1000") for _ in "12")
    job = submit(target(victim, survivor), "local-cluster[2,1,1024]")

    def is_midway():
        assert job.poll() is None, "the job ended before both servers had work"
        return all(server.metric("dungeon_grids_total") > ROWS for server in (victim, survivor))

    wait_for(is_midway, "both servers to have work", seconds=900)
    victim.kill()
    solved_before = survivor.metric("dungeon_grids_total")
    assert job.wait(900) == 0
    assert survivor.metric("dungeon_grids_total") > solved_before + ROWS

    rows = pq.read_table(tmp_path / "answers").sort_by("id").to_pylist()
    assert [row["id"] for row in rows] == list(range(len(expected)))
    for row, (grid, outcome) in zip(rows, expected, strict=True):
        if isinstance(outcome, int):
            assert (row["min_health"], row["error_reason"], row["error"]) == (outcome, None, None)
            assert 1 - min(0, *walk(grid, row["moves"])) == outcome
        else:
            assert (row["min_health"], row["moves"], row["error_reason"]) == (
                None,
                None,
                outcome[0],
            )
            assert outcome[1] in row["error"]

    (log,) = (tmp_path / "events").glob("app-*")
    tasks = [line for line in log.read_text().splitlines() if '"SparkListenerTaskEnd"' in line]
    for executor in "01":
        assert sum(f'"Executor ID":"{executor}"' in task for task in tasks) > 1


def test_there_are_no_moves_without_route(start_server, submit, tmp_path):
    pq.write_table(pa.table({"id": ["a"], "grid": [[[-6]]]}), tmp_path / "grids/0.parquet")
    job = submit(target(start_server()), "local", flags="")
    assert job.wait(900) == 0
    (row,) = pq.read_table(tmp_path / "answers").to_pylist()
    assert list(row) == ["id", "min_health", "error_reason", "error"]
    assert list(row.values()) == ["a", 7, None, None]


def test_large_grids_fit_the_default_memory(start_server, submit, tmp_path):
    count, side = 5000, 200
    cells = np.random.default_rng(1).integers(0, 100, (count, side * side), np.int8)
    cells[:, 0] = -(np.arange(count) % 100)
    rows = pa.ListArray.from_arrays(np.arange(0, cells.size + 1, side), cells.ravel())
    grids = pa.ListArray.from_arrays(np.arange(0, len(rows) + 1, side), rows)
    pq.write_table(pa.table({"id": range(count), "grid": grids}), tmp_path / "grids/0.parquet")
    assert submit(target(start_server()), "local[2]").wait(900) == 0
    answers = pq.read_table(tmp_path / "answers").sort_by("id")
    assert answers["min_health"].to_pylist() == [1 + n % 100 for n in range(count)]


def test_a_table_of_floats_is_refused(start_server, submit, tmp_path, capfd):
    pq.write_table(pa.table({"id": [1], "grid": [[[0.5]]]}), tmp_path / "grids/0.parquet")
    assert submit(target(start_server()), "local").wait(900) == 2
    assert "the column grid is array<array<double>>" in capfd.readouterr().out
