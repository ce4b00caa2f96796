"""The product beside what a Python user would write in its place: ADDRESS SCRATCH."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from dungeon_client import Client

Array: TypeAlias = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

RIVAL = f"Numba on {numba.get_num_threads()} threads"
COLUMN_TARGETS = {"int8": 2.2, "int64": 1.5}  # For `solve_many` without routes.


def compiled(parallel: bool = False) -> Callable[[Function], Function]:
    return cast(Callable[[Function], Function], numba.njit(parallel=parallel))


def in_turns(turns: int, ours: Callable[[], object], theirs: Callable[[], object]) -> list[float]:
    """The median seconds of each."""
    times: list[list[float]] = [[], []]
    for _ in range(turns):
        for work, taken in zip((ours, theirs), times, strict=True):
            start = time.perf_counter()
            work()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken) for taken in times]


def report(job: str, rival: str, times: list[float], target: float | None = None) -> None:
    ours, theirs = times
    ratio, goal = f"{theirs / ours:.1f} x", f"{target} x" if target else ""
    if target and theirs / ours < target:
        ratio, goal = f"**{ratio}**", f"{goal} MISSED"
    print(f"| {job} | {rival} | {ours:.3f} | {theirs:.3f} | {ratio} | {goal} |", flush=True)


@compiled()
def rolling_row(cells: Array, rows: int, cols: int, need: Array) -> int:
    need[: cols + 1] = 1 << 60
    need[cols - 1] = 1
    for row in range(rows - 1, -1, -1):
        for col in range(cols - 1, -1, -1):
            need[col] = max(1, min(need[col], need[col + 1]) - cells[row * cols + col])
    return int(need[0])


@compiled()
def table_and_route(cells: Array, rows: int, cols: int, need: Array, moves: Array) -> int:
    need[rows, :cols] = need[:rows, cols] = 1 << 60
    need[rows, cols - 1] = 1
    for row in range(rows - 1, -1, -1):
        for col in range(cols - 1, -1, -1):
            best = min(need[row + 1, col], need[row, col + 1])
            need[row, col] = max(1, best - cells[row * cols + col])
    row = col = 0
    for step in range(rows + cols - 2):
        if need[row, col + 1] <= need[row + 1, col]:
            moves[step], col = ord("R"), col + 1
        else:
            moves[step], row = ord("D"), row + 1
    return int(need[0, 0])


@compiled(parallel=True)
def every_grid(cells: Array, starts: Array, rows: Array, route: bool) -> tuple[Array, Array]:
    """Numba's side of a job: the health of each grid, and all the moves end to end."""
    cols = (starts[1:] - starts[:-1]) // rows
    ends = np.cumsum(rows + cols - 2)
    healths, moves = np.empty(len(rows), np.int64), np.empty(ends[-1] * route, np.uint8)
    height, width, block = rows.max() + 1, cols.max() + 1, 1000
    for first in numba.prange((len(rows) + block - 1) // block):
        table, need = np.empty((height, width), np.int64), np.empty(width, np.int64)
        for n in range(first * block, min(len(rows), (first + 1) * block)):
            grid = cells[starts[n] : starts[n + 1]]
            if route:
                own = moves[ends[n] - (rows[n] + cols[n] - 2) : ends[n]]
                healths[n] = table_and_route(grid, rows[n], cols[n], table, own)
            else:
                healths[n] = rolling_row(grid, rows[n], cols[n], need)
    return healths, moves


def numba_column(column: pa.ListArray, route: bool) -> tuple[Array, Array]:
    first_row = column.offsets.to_numpy()
    starts = column.values.offsets.to_numpy()[first_row]
    return every_grid(column.values.values.to_numpy(), starts, np.diff(first_row), route)


def numba_list(grids: list[Array]) -> list[int]:
    need = np.empty(1 + max(grid.shape[1] for grid in grids), np.int64)
    return [rolling_row(grid.ravel(), len(grid), grid.shape[1], need) for grid in grids]


def levels(client: Client, dtype: str, scratch: Path) -> None:
    """100,000 levels with sides from 5 to 40."""
    rng = np.random.default_rng(1)
    rows, cols = rng.integers(5, 41, (2, 100_000))
    cells = rng.integers(-100, 60, (rows * cols).sum(), np.int8).astype(dtype)
    lines = pa.ListArray.from_arrays(np.r_[0, np.repeat(cols, rows).cumsum()], cells)
    column = pa.ListArray.from_arrays(np.r_[0, rows.cumsum()], lines)

    for route in False, True:
        job = f"`solve_many`, {dtype} column{', with routes' * route}"
        ours = partial(client.solve_many, column, route=route)
        theirs = partial(numba_column, column, route)
        many, (healths, moves) = ours(), theirs()  # This also compiles it.
        assert np.array_equal(many.min_health, healths)
        assert "".join(map(str, many.moves or [])).encode() == moves.tobytes()
        report(job, RIVAL, in_turns(15, ours, theirs), None if route else COLUMN_TARGETS[dtype])

    parquet(client, column, dtype, scratch)

    flat = np.split(cells, (rows * cols).cumsum()[:-1])
    grids = [grid.reshape(height, -1) for grid, height in zip(flat, rows, strict=True)]
    assert client.solve_many(grids).min_health.tolist() == numba_list(grids)
    times = in_turns(7, lambda: client.solve_many(grids), lambda: numba_list(grids))
    report(f"`solve_many`, list of {dtype} arrays", "Numba, called for each array", times)


def parquet(client: Client, column: pa.ListArray, dtype: str, scratch: Path) -> None:
    """The whole job, from a file that PyArrow wrote with its defaults."""
    source = scratch / "levels.parquet"
    pq.write_table(pa.table({"id": range(len(column)), "grid": column}), source)

    def ours() -> Any:
        return client.solve_table(pq.read_table(source))["min_health"].to_numpy()

    def theirs() -> Array:
        chunks = pq.read_table(source)["grid"].chunks
        return np.concatenate([numba_column(chunk, False)[0] for chunk in chunks])

    assert np.array_equal(ours(), theirs())
    job = f"PyArrow and `solve_table`, Parquet of {dtype}"
    report(job, f"PyArrow and {RIVAL}", in_turns(5, ours, theirs))


def numpy_stack(grids: NDArray[np.int16], block: int) -> NDArray[np.int32]:
    """The rolling row over `block` grids at once, with contiguous lanes and no temporaries."""
    answers = []
    for start in range(0, len(grids), block):
        cells = np.ascontiguousarray(grids[start : start + block].transpose(1, 2, 0))
        rows, cols, count = cells.shape
        need = np.full((cols + 1, count), 1 << 30, dtype=np.int32)
        need[cols - 1] = 1
        for row in reversed(range(rows)):
            for col in reversed(range(cols)):
                here = need[col]
                np.minimum(here, need[col + 1], out=here)
                here -= cells[row, col]
                np.maximum(here, 1, out=here)
        answers.append(need[0])
    return np.concatenate(answers)


def python_loop(source: Path, output: Path) -> None:
    with source.open() as lines, output.open("w") as out:
        for index, line in enumerate(lines):
            entry = json.loads(line)
            cols = len(entry["grid"][0])
            need = [1 << 60] * (cols + 1)
            need[cols - 1] = 1
            for row in reversed(entry["grid"]):
                for col in reversed(range(cols)):
                    need[col] = max(1, min(need[col], need[col + 1]) - row[col])
            print(json.dumps({"index": index, "id": entry["id"], "min_health": need[0]}), file=out)


def stack(client: Client) -> None:
    grids = np.random.default_rng(1).integers(-1000, 1001, (200_000, 12, 12), dtype=np.int16)
    ours = partial(client.solve_many, grids)
    for rival, block in ("Vectorised NumPy", len(grids)), ("NumPy in cache-sized blocks", 4096):
        theirs = partial(numpy_stack, grids, block)
        assert np.array_equal(ours().min_health, theirs())
        report("`solve_many`, array of 200,000 x 12 x 12", rival, in_turns(15, ours, theirs), 1.5)


def batch(scratch: Path, side: int, count: int) -> None:
    source, ours, theirs = (scratch / name for name in ("grids", "ours", "theirs"))

    def dungeon(output: Path, *words: object) -> None:
        with output.open("w") as out:
            subprocess.run(["dungeon", *map(str, words)], stdout=out, check=True)

    dungeon(source, "generate", "--size", side, "--count", count)
    times = in_turns(3, lambda: dungeon(ours, "batch", source), lambda: python_loop(source, theirs))
    assert ours.read_text() == theirs.read_text().replace(" ", "")
    job = f"`dungeon batch`, {count:,} of {side} x {side}"
    report(job, "`json` and the textbook loop", times, 10)


if __name__ == "__main__":
    print("| Job | Against | Product, s | Python, s | Faster by | Target |")
    print("|---|---|--:|--:|--:|--:|")
    with Client(sys.argv[1]) as client:
        levels(client, "int8", Path(sys.argv[2]))
        levels(client, "int64", Path(sys.argv[2]))
        stack(client)
    batch(Path(sys.argv[2]), side=10, count=100_000)
    batch(Path(sys.argv[2]), side=200, count=300)
