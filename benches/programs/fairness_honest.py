"""The loads in which every caller is honest, but they are slow or many."""

import asyncio
import time
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import grpc
import numpy as np
from fairness_rig import (
    CLASSIC,
    OWN_CONNECTION,
    SERVICE,
    Load,
    Row,
    SlowLink,
    Stream,
    cancel,
    crowd,
    own_channel,
    run_jobs,
    start_server,
    succeeds,
)
from numpy.typing import NDArray

from dungeon_client import AsyncClient, DungeonError
from dungeon_client._wire import pb

CLASSIC_GRID = {"rows": [{"cells": row} for row in CLASSIC]}
Cells = NDArray[np.int8]


def traps(count: int) -> Cells:
    """Grids of 10 KB, each of which needs a health of 200."""
    return np.full((count, 100, 100), -1, np.int8)


def packed(cells: Cells) -> dict[str, object]:
    rows, cols = cells.shape
    return {"rows": rows, "cols": cols, "cell_type": 1, "cells": cells.tobytes()}


async def solves_traps(client: AsyncClient, grids: Cells) -> bool:
    with suppress(DungeonError):
        async with client:
            solutions = await client.solve_many(grids)
        return np.array_equal(solutions.min_health, [200] * len(grids))
    return False


async def slow_jobs(scratch: Path) -> Row:
    count, seconds = 60, 65
    grids = traps(800)
    async with start_server(scratch) as server, AsyncExitStack() as cleanup:
        links = [await cleanup.enter_async_context(SlowLink(server, 320_000)) for _ in range(count)]
        jobs = [solves_traps(AsyncClient(it.address, stall_timeout=120), grids) for it in links]
        good, elapsed = await run_jobs(jobs, seconds)
        evictions = server.evictions()
    return Row(
        f"{good} of {count} finish in {elapsed:.0f} s, with {evictions} evictions",
        f"All in {seconds} s, with none",
        good == count and evictions == 0,
    )


class Uploader:
    """Uploads a grid of 100 MB for its route, at 2 MB/s. It starts again whenever it is ended."""

    SIDE = 10_000
    BAND = packed(np.zeros((100, SIDE), np.int8))
    # More bands than the buffers on the way can hold, so the server must have taken the first.
    BANDS_TO_BEGIN = 4

    def __init__(self) -> None:
        self.bands_sent = 0
        self.times_ended = 0

    def has_begun(self) -> bool:
        return self.bands_sent >= self.BANDS_TO_BEGIN

    async def run(self, address: str) -> None:
        async with own_channel(address) as channel:
            while not await self._upload(channel):
                self.times_ended += self.has_begun()
                self.bands_sent = 0
                await asyncio.sleep(0.5)

    async def _upload(self, channel: grpc.aio.Channel) -> bool:
        call: Stream = channel.stream_stream(SERVICE + "SolveLarge")()
        with suppress(grpc.RpcError, asyncio.InvalidStateError):
            for first_row in reversed(range(0, self.SIDE, 100)):
                band = pb.SolveLargeRequest(
                    total_rows=self.SIDE, first_row=first_row, band=self.BAND, with_route=True
                )
                await asyncio.gather(call.write(band.SerializeToString()), asyncio.sleep(0.5))
                self.bands_sent += 1
            await call.done_writing()
            await call.read()
        return await call.code() == grpc.StatusCode.OK


async def slow_routes(scratch: Path) -> Row:
    uploaders = [Uploader() for _ in range(16)]
    async with start_server(scratch) as server:
        uploads = [asyncio.create_task(it.run(server.address)) for it in uploaders]
        # The contest is over once an upload has finished and made room.
        done, rest = await asyncio.wait(uploads, timeout=90, return_when=asyncio.FIRST_COMPLETED)
        await cancel(rest)
    for upload in done:
        upload.result()
    ended = sum(it.times_ended for it in uploaders)
    finish = "before the first finishes" if done else "and none finishes"
    return Row(f"{ended} are ended part way {finish}", "None is ended", bool(done) and ended == 0)


async def slow_gzip(scratch: Path) -> Row:
    count, seconds = 36, 19
    # With seven random bits in each cell, this is 2.5 MB once it is gzipped.
    cells = np.random.default_rng(1).integers(-64, 64, (1690, 1690), np.int8)
    message = pb.SolveBatchRequest(items=[{"grid": {"packed": packed(cells)}}]).SerializeToString()

    async def send(link: SlowLink) -> bool:
        async with own_channel(link.address) as channel:
            method: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes]
            method = channel.unary_unary(SERVICE + "SolveBatch")
            with suppress(grpc.RpcError):
                reply = await method(message, compression=grpc.Compression.Gzip)
                assert link.bytes_sent < len(message), "the message was not compressed"
                return bool(pb.SolveBatchResponse.FromString(reply).results[0].HasField("solution"))
        return False

    async with start_server(scratch) as server, AsyncExitStack() as cleanup:
        links = [await cleanup.enter_async_context(SlowLink(server, 200_000)) for _ in range(count)]
        good, elapsed = await run_jobs(map(send, links), seconds)
    return Row(f"{good} of {count} finish in {elapsed:.0f} s", f"All in {seconds} s", good == count)


async def light_streams(scratch: Path) -> Row:
    item = pb.SolveBatchRequest(items=[{"grid": CLASSIC_GRID}]).SerializeToString()
    request = pb.SolveRequest(grid=CLASSIC_GRID).SerializeToString()

    async def play(call: Stream) -> None:
        while True:
            try:
                await call.write(item)
                await call.read()
            finally:
                await asyncio.sleep(1)

    served = 0
    async with (
        start_server(scratch) as server,
        crowd(server, 512, play),
        own_channel(server.address) as channel,
    ):
        for _ in range(20):
            with suppress(grpc.RpcError):
                await channel.unary_unary(SERVICE + "Solve")(request, timeout=5)
                served += 1
            await asyncio.sleep(0.15)
    return Row(f"{served} of 20 `Solve` calls are served", "All", served == 20)


async def light_clients(scratch: Path) -> Row:
    count = 40

    async def call_each_second(address: str, until: float) -> bool:
        with suppress(DungeonError):
            async with AsyncClient(address, timeout=5, options=OWN_CONNECTION) as client:
                while time.monotonic() < until:
                    await client.solve(CLASSIC)
                    await asyncio.sleep(1)
            return True
        return False

    async with start_server(scratch, "--max-connections=32") as server:
        until = time.monotonic() + 8
        callers = [call_each_second(server.address, until) for _ in range(count)]
        calling = asyncio.create_task(run_jobs(callers, 20))
        await asyncio.sleep(3)
        is_healthy = await succeeds("health", "--server", server.address)
        good, _ = await calling
    health = "succeeds" if is_healthy else "fails"
    return Row(
        f"{good} of {count} have every call served, and `dungeon health` {health}",
        "All, and it succeeds",
        good == count and is_healthy,
    )


async def slow_link(scratch: Path) -> Row:
    grids = traps(450)
    async with start_server(scratch) as server, SlowLink(server, 300_000) as link:
        good, _ = await run_jobs([solves_traps(AsyncClient(link.address), grids)], 60)
    times = link.bytes_sent / grids.nbytes
    figure = f"The job is sent {times:.2f} times" if good else "The job fails"
    return Row(figure, "At most 1.2 times", good == 1 and times <= 1.2)


LOADS: dict[str, Load] = {
    "slow-jobs": slow_jobs,
    "slow-routes": slow_routes,
    "slow-gzip": slow_gzip,
    "light-streams": light_streams,
    "light-clients": light_clients,
    "slow-link": slow_link,
}
