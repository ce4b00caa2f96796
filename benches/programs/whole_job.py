"""`dungeon batch` on a Parquet file of mixed levels, against Polars with parallel Numba: SCRATCH.

The rival is given every advantage: it is imported and compiled beforehand, it checks no cell, and
unless the table is to be scored it leaves its answers in memory. The command's time runs from its
start to the end of its output.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import duckdb
import numba
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

LEVELS = 100_000
TINY_LEVELS = 1_000_000
GROUP = 10_000
ROUNDS = 9
WIDEST = 40
BLOCK = 100  # The rival solves so many grids with one buffer.

Integers = NDArray[np.int64]


def levels(count: int = LEVELS, shortest: int = 5, longest: int = WIDEST) -> pa.Table:
    """The cells are from -100 to 59, as int64."""
    random = np.random.default_rng(1)
    heights, widths = random.integers(shortest, longest + 1, (2, count))
    row_starts = np.append(0, np.repeat(widths, heights).cumsum())
    rows = pa.ListArray.from_arrays(row_starts, random.integers(-100, 60, row_starts[-1]))
    grids = pa.ListArray.from_arrays(np.append(0, heights.cumsum()), rows)
    return pa.table({"id": np.arange(count), "grid": grids})


def textbook(grid_starts: Integers, row_starts: Integers, cells: Integers) -> Integers:
    answers = np.empty(len(grid_starts) - 1, np.int64)
    for block in numba.prange((len(answers) + BLOCK - 1) // BLOCK):
        need = np.empty(WIDEST, np.int64)
        for grid in range(block * BLOCK, min(len(answers), (block + 1) * BLOCK)):
            top, bottom = grid_starts[grid], grid_starts[grid + 1]
            cols = row_starts[top + 1] - row_starts[top]
            need[:cols] = 1 << 60
            need[cols - 1] = 1
            for row in range(bottom - 1, top - 1, -1):
                start, right = row_starts[row], 1 << 60
                for col in range(cols - 1, -1, -1):
                    right = max(1, min(need[col], right) - cells[start + col])
                    need[col] = right
            answers[grid] = need[0]
    return answers


compiled = numba.njit(parallel=True)(textbook)


def solve(table: pl.DataFrame) -> Integers:
    """Each chunk is solved where Polars left it, since joining them would copy every cell."""
    answers = []
    for chunk in table["grid"].get_chunks():
        grids = chunk.to_arrow()
        rows = grids.values
        answers.append(
            compiled(*(it.to_numpy() for it in (grids.offsets, rows.offsets, rows.values)))
        )
    return np.concatenate(answers)


def rival(path: Path) -> Integers:
    return solve(pl.read_parquet(path))


def rival_scores(path: Path, output: Path) -> None:
    table = pl.read_parquet(path)
    table.with_columns(min_health=solve(table)).write_parquet(output, compression="snappy")


def score(path: Path, output: Path) -> None:
    subprocess.run(["dungeon", "batch", path, "--output", output], check=True)


def batch(path: Path, output: Path, cores: list[int]) -> None:
    with output.open("wb") as file:
        pinned = ["taskset", "--cpu-list", ",".join(map(str, cores))]
        subprocess.run([*pinned, "dungeon", "batch", path], stdout=file, check=True)


def two_jobs(path: Path, scratch: Path, cores: list[int]) -> None:
    """A job on each of two cores. They share nothing, so they show what the second core can add."""
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda core: batch(path, scratch / f"{core}.jsonl", [core]), cores[:2]))


def seconds(work: Callable[[], object], output: Path | None) -> float:
    # No turn should pay for removing an earlier turn's file, or for storing it.
    if output:
        output.unlink(missing_ok=True)
    os.sync()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def in_turns(*contestants: Callable[[], object], output: Path | None = None) -> NDArray[np.float64]:
    """Each one's times. A shared machine changes speed, so compare them within a round."""
    return np.transpose([[seconds(work, output) for work in contestants] for _ in range(ROUNDS)])


def verdict(ratios: NDArray[np.float64], target: float | None) -> str:
    ratio = np.median(ratios)
    if target is None:
        return f"{ratio:.2f} x |"
    return f"{ratio:.2f} x | {target} x {'met' if ratio >= target else 'MISSED'}"


def report(name: str, rounds: NDArray[np.float64], target: int | None) -> None:
    slow, fast = rounds
    times = f"{np.median(slow):.2f} | {np.median(fast):.2f}"
    print(f"| {name} | {times} | {verdict(slow / fast, target)} |", flush=True)


def race_to_score(name: str, source: Path, target: int | None) -> None:
    scored = source.with_name("scored.parquet")
    theirs, ours = partial(rival_scores, source, scored), partial(score, source, scored)
    report(name, in_turns(theirs, ours, output=scored), target)
    found = pl.read_parquet(scored, columns=["min_health"])["min_health"]
    assert found.to_list() == rival(source).tolist()


def write_files(scratch: Path) -> dict[str, Path]:
    table = levels()
    pq.write_table(table, scratch / "pyarrow.parquet")
    duckdb.from_arrow(table).write_parquet(str(scratch / "duckdb.parquet"))
    pl.DataFrame(table).write_parquet(scratch / "polars.parquet")
    pq.write_table(table, scratch / "groups.parquet", row_group_size=GROUP)
    (scratch / "parts").mkdir(exist_ok=True)
    for start in range(0, LEVELS, GROUP):
        pq.write_table(table.slice(start, GROUP), scratch / "parts" / f"{start:06}.parquet")
    return {
        "PyArrow's file": scratch / "pyarrow.parquet",
        "DuckDB's file": scratch / "duckdb.parquet",
        "Polars' file": scratch / "polars.parquet",
        "Ten row groups": scratch / "groups.parquet",
        "Ten files": scratch / "parts",
    }


def main(scratch: Path) -> None:
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        sys.exit("this needs two cores")
    files = write_files(scratch)
    source = files["PyArrow's file"]
    expected = rival(source).tolist()

    print(f"| Job, on {len(cores)} cores | Rival, s | Ours, s | Times as fast | Target |")
    print("|---|--:|--:|--:|--:|")
    race_to_score("PyArrow's file to a scored file", source, 4)
    tiny = scratch / "tiny.parquet"
    pq.write_table(levels(TINY_LEVELS, 2, 4), tiny)
    race_to_score("1,000,000 with sides from 2 to 4, to a scored file", tiny, None)

    output = scratch / "answers.jsonl"
    for name, path in files.items():
        rounds = in_turns(partial(rival, path), partial(batch, path, output, cores))
        report(f"{name} to JSON Lines", rounds, 2)
        lines = output.read_bytes().splitlines()
        assert [json.loads(line)["min_health"] for line in lines] == expected

    groups = files["Ten row groups"]
    one, two, both = in_turns(
        partial(batch, groups, output, cores[:1]),
        partial(batch, groups, output, cores[:2]),
        partial(two_jobs, groups, scratch, cores),
    )
    print("\n| Two cores over one | Ratio | Target |\n|---|--:|--:|")
    print(f"| One job of ten row groups | {verdict(one / two, 1.6)} |")
    print(f"| Two separate jobs | {np.median(2 * one / both):.2f} x | |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
