"""The loads in which a good caller meets a careless crowd that keeps coming back."""

import asyncio
import subprocess
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from fairness_rig import (
    CLASSIC,
    COMMAND_SECONDS,
    OWN_CONNECTION,
    Load,
    Row,
    Server,
    Stream,
    crowd,
    run_jobs,
    start_server,
    succeeds,
)

from dungeon_client import Client
from dungeon_client._wire import pb


async def try_solves(server: Server) -> Row:
    command = ["solve", str(CLASSIC), "--server", server.address, "--timeout=3s"]
    good = sum([await succeeds(*command) for _ in range(20)])
    return Row(f"`dungeon solve` succeeds {good} times in 20", "18 times", good >= 18)


async def try_batches(server: Server, count: int, seconds: int, *arguments: str | Path) -> Row:
    jobs = [succeeds("batch", *arguments, "--server", server.address) for _ in range(count)]
    good, elapsed = await run_jobs(jobs, COMMAND_SECONDS + 1)
    return Row(
        f"{good} of {count} finish in {elapsed:.1f} s",
        f"All in {seconds} s",
        good == count and elapsed <= seconds,
    )


def generate(path: Path, *flags: str) -> Path:
    with path.open("w") as out:
        subprocess.run(["dungeon", "generate", "--format=npy", *flags], stdout=out, check=True)
    return path


async def idle_clients(scratch: Path) -> Row:
    async with start_server(scratch, "--max-connections=32") as server:
        with ExitStack() as cleanup:
            for _ in range(64):
                client = cleanup.enter_context(Client(server.address, options=OWN_CONNECTION))
                client.solve(CLASSIC)
            return await try_solves(server)


async def idle_streams(scratch: Path) -> Row:
    async def stay_idle(call: Stream) -> None:
        await call.code()

    async with start_server(scratch) as server, crowd(server, 600, stay_idle):
        return await try_solves(server)


async def routes_at_once(scratch: Path) -> Row:
    grid = generate(scratch / "large.npy", "--size=1500")
    async with start_server(scratch, "--max-message-bytes=1MiB", "--memory-budget=2MiB") as server:
        return await try_batches(server, 16, 10, grid, "--route")


async def ask_for_tables(call: Stream) -> None:
    packed = {"rows": 100, "cols": 100, "cell_type": 1, "cells": b"\x80" * 10_000}
    message = pb.SolveBatchRequest(items=[{"grid": {"packed": packed}, "with_table": True}] * 100)
    encoded = message.SerializeToString()
    try:
        while True:
            await call.write(encoded)
    finally:
        await asyncio.sleep(0.1)


async def ask_for_tables_briefly(call: Stream) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(ask_for_tables(call), 0.1)


async def unread_tables(visit: Callable[[Stream], Awaitable[None]], scratch: Path) -> Row:
    job = generate(scratch / "job.npy", "--size=100", "--count=20000")
    async with start_server(scratch, "--memory-budget=32MiB") as server, crowd(server, 60, visit):
        return await try_batches(server, 1, 15, job)


LOADS: dict[str, Load] = {
    "idle-clients": idle_clients,
    "idle-streams": idle_streams,
    "routes-at-once": routes_at_once,
    "unread-tables": partial(unread_tables, ask_for_tables),
    "abandoned-tables": partial(unread_tables, ask_for_tables_briefly),
}
