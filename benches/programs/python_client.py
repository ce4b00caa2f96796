"""What the Python package's conveniences cost over the barest way to a result: ADDRESS SCRATCH."""

import asyncio
import statistics
import sys
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

import grpc
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from dungeon_client import AsyncClient, Client
from dungeon_client._wire import pb

DUNGEON = [[-2, -3, 3], [-5, -10, 1], [10, 30, -5]]
Work = Callable[[], object]


def compare(job: str, base: str, ours: Work, bare: Work, turns: int, target: float) -> None:
    """Prints the median seconds of each, and ratios by the clock and by the client's CPU time."""
    assert ours() == bare()
    times: list[list[tuple[float, float]]] = [[], []]
    for _ in range(turns):
        for work, taken in zip((ours, bare), times, strict=True):
            clock, cpu = time.perf_counter(), time.process_time()
            work()
            taken.append((time.perf_counter() - clock, time.process_time() - cpu))
    (a, a_cpu), (b, b_cpu) = (map(statistics.median, zip(*each, strict=True)) for each in times)
    goal = f"{target} x or less" + " MISSED" * (a / b > target)
    ratios = f"{a / b:.2f} x | {a_cpu / b_cpu:.2f} x"
    print(f"| {job} | {base} | {a:.3f} | {b:.3f} | {ratios} | {goal} |", flush=True)


def pandas_column(client: Client, scratch: Path) -> None:
    """100,000 levels with sides from 5 to 40."""
    rng = np.random.default_rng(1)
    rows, cols = rng.integers(5, 41, (2, 100_000))
    cells = rng.integers(-100, 60, (rows * cols).sum())
    lines = pa.ListArray.from_arrays(np.r_[0, np.repeat(cols, rows).cumsum()], cells)
    grids = pa.ListArray.from_arrays(np.r_[0, rows.cumsum()], lines)
    pq.write_table(pa.table({"grid": grids}), scratch / "levels.parquet")
    column = pd.read_parquet(scratch / "levels.parquet")["grid"]
    compare(
        "`solve_many`, column from `pd.read_parquet`",
        "The same after `pa.array`",
        lambda: client.solve_many(column).min_health.tolist(),
        lambda: client.solve_many(pa.array(column)).min_health.tolist(),
        turns=5,
        target=1.5,
    )


def asynchronous_stream(client: Client, address: str) -> None:
    grids = list(np.random.default_rng(1).integers(-100, 60, (20_000, 10, 10)))

    async def source() -> AsyncIterator[object]:
        for grid in grids:
            yield grid

    async def ours() -> list[int | None]:
        async with AsyncClient(address) as other:
            return [result.min_health async for result in other.stream(source(), ahead=2000)]

    compare(
        "`AsyncClient.stream`, asynchronous generator",
        "`Client.stream`",
        lambda: asyncio.run(ours()),
        lambda: [result.min_health for result in client.stream(iter(grids), ahead=2000)],
        turns=5,
        target=2,
    )


def default_stream(client: Client) -> None:
    grids = list(np.random.default_rng(1).integers(-100, 60, (4000, 10, 10)))
    compare(
        "`Client.stream` of an iterator, by default",
        "The same with `ahead=2000`",
        lambda: [result.min_health for result in client.stream(iter(grids))],
        lambda: [result.min_health for result in client.stream(iter(grids), ahead=2000)],
        turns=5,
        target=25,
    )


def small_solve(client: Client, address: str) -> None:
    with grpc.insecure_channel(address) as channel:
        # This is all that a generated stub holds.
        stub: Any = channel.unary_unary(
            "/dungeon.v1.DungeonService/Solve",
            pb.SolveRequest.SerializeToString,
            pb.SolveResponse.FromString,
        )

        def bare() -> object:
            request = pb.SolveRequest(grid=pb.Grid(rows=[pb.Row(cells=row) for row in DUNGEON]))
            return stub(request).solution.min_health

        compare(
            "`Client.solve` of 3 x 3, 50 times",
            "A bare stub",
            lambda: [client.solve(DUNGEON).min_health for _ in range(50)],
            lambda: [bare() for _ in range(50)],
            turns=201,
            target=1.5,
        )


if __name__ == "__main__":
    print("| Job | Over | Job, s | Base, s | Cost | Client's CPU | Target |")
    print("|---|---|--:|--:|--:|--:|--:|")
    with Client(sys.argv[1]) as client:
        small_solve(client, sys.argv[1])
        default_stream(client)
        asynchronous_stream(client, sys.argv[1])
        pandas_column(client, Path(sys.argv[2]))
