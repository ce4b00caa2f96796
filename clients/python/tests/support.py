"""Real servers, mock ones and an oracle. The tests need dungeon-server on PATH."""

import itertools
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import grpc
import numpy as np
import pytest
from google.rpc import error_details_pb2, status_pb2

from dungeon_client import Client, DungeonError
from dungeon_client._wire import pb

DUNGEON = [[-2, -3, 3], [-5, -10, 1], [10, 30, -5]]


def wait_for(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def least_health(grid):
    """Solves by another method than the server's: a search over the knight's starting health."""

    def survives(start):
        best = {(0, -1): start}
        for r, row in enumerate(grid):
            for c, cell in enumerate(row):
                before = max(best.get((r - 1, c), 0), best.get((r, c - 1), 0))
                best[r, c] = before + cell if before > 0 else 0
        return best[r, c] > 0

    low, high = 1, 1 - sum(min(0, *row) * len(row) for row in grid)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if survives(middle) else (middle + 1, high)
    return low


def walk(grid, moves):
    """The sum of the cells so far, at each room of a route that must end in the last room."""
    assert sorted(moves) == ["D"] * (len(grid) - 1) + ["R"] * (len(grid[0]) - 1)
    downs = itertools.accumulate((move == "D" for move in moves), initial=0)
    return list(itertools.accumulate(grid[r][n - r] for n, r in enumerate(downs)))


def assert_solved(grids, healths, routes=None):
    healths = list(healths)
    assert healths == [least_health(grid) for grid in grids]
    if routes is not None:
        needs = [1 - min(0, *walk(*pair)) for pair in zip(grids, routes, strict=True)]
        assert needs == healths


def random_grids(count, bound=100, side=6, seed=1):
    rng = np.random.default_rng(seed)
    return [rng.integers(-bound, bound, rng.integers(1, side, 2)).tolist() for _ in range(count)]


def failure(call, *args, **options):
    with pytest.raises(DungeonError) as caught:
        call(*args, **options)
    return caught.value


def processes_naming(text):
    listing = subprocess.run(
        ["ps", "-eww", "-o", "args"], capture_output=True, text=True, check=True
    )
    return listing.stdout.count(str(text))


def python(code, *arguments, program=sys.executable, **options):
    """Runs a script, which must succeed with no warning, and gives what it printed."""
    command = [program, "-c", code, *map(str, arguments)]
    run = subprocess.run(
        command, capture_output=True, text=True, timeout=120, check=False, **options
    )
    # gRPC's own notes begin with their level and the date.
    complaints = [
        line for line in run.stderr.splitlines() if not re.match(r"I\d{4} |WARNING: All log", line)
    ]
    assert (run.returncode, complaints) == (0, []), run.stderr
    return run.stdout


class Server:
    def __init__(self, log, flags):
        self.log = log
        listen = [] if any("--listen" in flag for flag in flags) else ["--listen=127.0.0.1:0"]
        with log.open("w") as file:
            command = ["dungeon-server", "--admin-listen=127.0.0.1:0", *listen, *flags]
            self.process = subprocess.Popen(command, stderr=file)

    def logged(self, field):
        def find():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(rf'\b{field}="?([^"\s]+)["\s]', self.log.read_text())

        return wait_for(find, field)[1]

    def await_ports(self):
        self.address, self.admin_address = self.logged("address"), self.logged("admin_address")

    def metric(self, *parts):
        """The sum of the series whose lines hold all the parts."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{self.admin_address}/metrics") as response:
            lines = [line for line in response.read().decode().splitlines() if line[0] != "#"]
        return sum(int(line.split()[-1]) for line in lines if all(part in line for part in parts))

    def calls(self, method):
        return self.metric("grpc_server_call_started_total", f'/{method}"')

    def kill(self):
        self.process.kill()
        self.process.wait()

    def drain(self):
        self.process.terminate()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)  # Its threads can run on for a while.


class Relay:
    """Passes connections on to a server, and counts them and the bytes that clients send.

    With a `rate`, it is a slow link: all connections together send that many bytes a second.
    """

    def __init__(self, server, rate=float("inf")):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.upstream = ("127.0.0.1", int(server.address.split(":")[1]))
        self.connections = []
        self.arrived = threading.Event()
        self.rate = rate
        self.sent = 0
        self.free_at = 0
        self.lock = threading.Lock()
        threading.Thread(target=self.accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.listener:
            self.listener.shutdown(socket.SHUT_RDWR)

    def accept(self):
        with ExitStack() as sockets, suppress(OSError):
            while True:
                near = sockets.enter_context(self.listener.accept()[0])
                far = sockets.enter_context(socket.create_connection(self.upstream))
                self.connections.append(near)
                self.arrived.set()
                for arguments in (near, far, self.pace), (far, near, lambda _: None):
                    threading.Thread(target=self.copy, args=arguments, daemon=True).start()

    def copy(self, source, sink, pace):
        with suppress(OSError):
            while data := source.recv(16384):
                pace(len(data))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)
        with suppress(ValueError):
            self.connections.remove(source)

    def pace(self, size):
        with self.lock:
            now = time.monotonic()
            self.sent += size
            self.free_at = max(self.free_at, now) + size / self.rate
            delay = self.free_at - now
        time.sleep(delay)

    def hang_up(self):
        self.arrived.clear()
        for connection in self.connections[:]:
            connection.shutdown(socket.SHUT_RDWR)


def target(*servers):
    return "ipv4:" + ",".join(server.address for server in servers)


@pytest.fixture
def start_server(tmp_path):
    servers = []

    def start(*flags):
        servers.append(server := Server(tmp_path / f"server-{len(servers)}.log", flags))
        server.await_ports()
        return server

    yield start
    for server in servers:
        server.kill()


@pytest.fixture(scope="module")
def client():
    with Client.local(timeout=120) as client:
        yield client


@pytest.fixture
def start_mock(start_server):
    """Starts a proxy to a real server, and gives its address.

    `Method=handler` replaces a method. A handler gets the request, the context, and a function
    that gives the real replies to a request, and returns the replies.
    """
    mocks = []
    upstream = grpc.insecure_channel(start_server().address, [("grpc.enable_http_proxy", 0)])

    def handler(name, replace):
        request_type, reply_type = getattr(pb, f"{name}Request"), getattr(pb, f"{name}Response")
        path = f"/dungeon.v1.DungeonService/{name}"
        real = upstream.unary_stream(path, request_type.SerializeToString, reply_type.FromString)

        def handle(request, context):
            yield from replace(request, context, lambda request: list(real(request)))

        return grpc.unary_stream_rpc_method_handler(
            handle, request_type.FromString, reply_type.SerializeToString
        )

    def start(**replaced):
        names = "GetInfo", "Solve", "SolveBatch", "SolveStack"
        methods = {n: handler(n, replaced.get(n, lambda r, _, real: real(r))) for n in names}
        service = grpc.method_handlers_generic_handler("dungeon.v1.DungeonService", methods)
        pool = ThreadPoolExecutor(16)
        # Like the real server, it takes any number of pings.
        mock = grpc.server(pool, [service], options=[("grpc.http2.max_ping_strikes", 0)])
        mocks.append((mock, pool))
        port = mock.add_insecure_port("127.0.0.1:0")
        mock.start()
        return f"127.0.0.1:{port}"

    yield start
    upstream.close()
    for mock, pool in mocks:
        mock.stop(None).wait()
        pool.shutdown()


def refuse(context, code, reason=None, pushback=None):
    """Ends a mock's call as the service would, or with no reason, as a proxy would."""
    trailers = [] if pushback is None else [("grpc-retry-pushback-ms", pushback)]
    if reason:
        status = status_pb2.Status(code=code.value[0])
        status.details.add().Pack(error_details_pb2.ErrorInfo(reason=reason, domain="dungeon.v1"))
        trailers.append(("grpc-status-details-bin", status.SerializeToString()))
    context.set_trailing_metadata(trailers)
    context.abort(code, "refused by the mock")


@pytest.fixture
def start_tls_server(start_server, tmp_path):
    """Writes ca.crt, and a .crt and a .key for `server` and `client`, to the test's folder."""

    def issue(name, *flags):
        command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -days 2"
        files = f"-subj /CN={name} -keyout {name}.key -out {name}.crt"
        words = [*command.split(), *files.split(), *flags]
        subprocess.run(words, cwd=tmp_path, check=True, capture_output=True)

    issue("ca")
    for name in "server", "client":
        extensions = "-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1"
        issue(name, "-CA", "ca.crt", "-CAkey", "ca.key", *extensions.split())
    files = f"--tls-cert={tmp_path}/server.crt", f"--tls-key={tmp_path}/server.key"
    return lambda *flags: start_server(*files, *flags)
