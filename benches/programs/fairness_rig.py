"""What the fairness loads are built from: a server, a slow link and a crowd of streams."""

import asyncio
import re
import socket
import subprocess
import time
import urllib.request
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import grpc

CLASSIC = [[-2, -3, 3], [-5, -10, 1], [10, 30, -5]]
SERVICE = "/dungeon.v1.DungeonService/"
COMMAND_SECONDS = 30
LINK_BUFFER_BYTES = 32 << 10
# The channels of one process would otherwise share a connection.
OWN_CONNECTION = {"grpc.use_local_subchannel_pool": 1}

Stream = grpc.aio.StreamStreamCall[bytes, bytes]


@dataclass
class Row:
    figure: str
    target: str
    holds: bool


# A load is given a scratch folder.
Load = Callable[[Path], Awaitable[Row]]


@dataclass
class Server:
    address: str
    admin_address: str

    def evictions(self) -> int:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{self.admin_address}/metrics") as page:
            metrics = page.read().decode()
        counts = re.findall(r"^dungeon_reclaimed_total\S* (\d+)", metrics, re.MULTILINE)
        assert counts, "the server does not report its evictions"
        return sum(map(int, counts))


@asynccontextmanager
async def start_server(scratch: Path, *flags: str) -> AsyncIterator[Server]:
    log = scratch / "server.log"
    command = ["dungeon-server", "--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0", *flags]
    with log.open("w") as out:
        process = await asyncio.create_subprocess_exec(*command, stderr=out)

    async def logged(field: str) -> str:
        while not (found := re.search(rf"\b{field}=(\S+)\s", log.read_text())):
            assert process.returncode is None, log.read_text()
            await asyncio.sleep(0.01)
        return found[1]

    try:
        yield Server(await logged("address"), await logged("admin_address"))
    finally:
        process.kill()
        await process.wait()


class SlowLink:
    """A relay to the server. All its connections together upload no faster than a set rate."""

    def __init__(self, server: Server, bytes_per_second: int) -> None:
        self.bytes_sent = 0
        self._server = server
        self._bytes_per_second = bytes_per_second
        self._free_at = 0.0
        self._relays: set[asyncio.Task[None]] = set()
        self._socket = socket.create_server(("127.0.0.1", 0))
        # A real link holds little, and Linux would let this buffer grow to megabytes.
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, LINK_BUFFER_BYTES)
        self.address = f"127.0.0.1:{self._socket.getsockname()[1]}"

    async def __aenter__(self) -> Self:
        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._relays.add(asyncio.create_task(self._relay(reader, writer)))

        self._listener = await asyncio.start_server(
            accept, sock=self._socket, limit=LINK_BUFFER_BYTES
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        self._listener.close()
        await cancel(self._relays)

    async def _relay(
        self, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter
    ) -> None:
        host, port = self._server.address.split(":")
        from_server, to_server = await asyncio.open_connection(host, port)
        await asyncio.gather(
            self._copy(from_client, to_server, is_upload=True),
            self._copy(from_server, to_client, is_upload=False),
        )

    async def _copy(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, is_upload: bool
    ) -> None:
        try:
            with suppress(ConnectionError):
                while chunk := await reader.read(LINK_BUFFER_BYTES):
                    if is_upload:
                        await self._carry(len(chunk))
                    writer.write(chunk)
                    await writer.drain()
        finally:
            writer.close()

    async def _carry(self, size: int) -> None:
        now = time.monotonic()
        # The link makes up for a sleep that ended a little late, but not for standing idle.
        start = max(self._free_at, now - 0.1)
        self._free_at = start + size / self._bytes_per_second
        self.bytes_sent += size
        await asyncio.sleep(self._free_at - now)


def own_channel(address: str) -> grpc.aio.Channel:
    # Without the probe, gRPC takes in no more than one window of an unread reply.
    options = [*OWN_CONNECTION.items(), ("grpc.http2.bdp_probe", 0)]
    return grpc.aio.insecure_channel(address, options)


@asynccontextmanager
async def crowd(
    server: Server, size: int, visit: Callable[[Stream], Awaitable[None]]
) -> AsyncIterator[None]:
    """Batch streams, fifty to a connection, each of which is opened again after its `visit`."""

    async def come_back(channel: grpc.aio.Channel) -> None:
        while True:
            call: Stream = channel.stream_stream(SERVICE + "SolveBatch")()
            with suppress(grpc.RpcError, asyncio.InvalidStateError):
                await visit(call)
            call.cancel()

    async with AsyncExitStack() as cleanup:
        for number in range(size):
            if number % 50 == 0:
                channel = await cleanup.enter_async_context(own_channel(server.address))
            cleanup.callback(asyncio.create_task(come_back(channel)).cancel)
        await asyncio.sleep(3)
        yield


async def succeeds(*arguments: str | Path) -> bool:
    """Whether `dungeon` with these arguments does."""
    quiet = subprocess.DEVNULL
    process = await asyncio.create_subprocess_exec(
        "dungeon", *arguments, stdout=quiet, stderr=quiet
    )
    with suppress(TimeoutError):
        return await asyncio.wait_for(process.wait(), COMMAND_SECONDS) == 0
    process.kill()
    await process.wait()
    return False


async def run_jobs(jobs: Iterable[Coroutine[Any, Any, bool]], seconds: float) -> tuple[int, float]:
    """Runs jobs together for at most so long. Gives how many succeeded, and the seconds taken."""
    start = time.monotonic()
    done, late = await asyncio.wait(map(asyncio.create_task, jobs), timeout=seconds)
    elapsed = time.monotonic() - start
    await cancel(late)
    return sum(job.result() for job in done), elapsed


async def cancel(tasks: set[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
