"""A private dungeon-server, which ends only with its client or the process that started it."""

import os
import shutil
import signal
import socket
import subprocess
import sysconfig
import tempfile
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import grpc

from ._errors import failed

_PROGRAM = "dungeon-server"
_START_SECONDS = 30
_EXIT_SECONDS = 0.1  # A process closes its sockets a moment before it has an exit status.
_LOG_LINES = 10
_LONGEST_TMPDIR = 75  # A socket's whole path has about 100 bytes at most.
# A shell that ends the server and deletes its folder once its own input ends. That happens when
# Python does, even if Python is killed and cleans up nothing.
_GUARD = 'trap "" HUP INT TERM; read -r _; kill -KILL "$0"; rm -rf "$1"'

_children: weakref.WeakSet["subprocess.Popen[bytes]"] = weakref.WeakSet()


class LocalServer:
    def __init__(self, flags: Sequence[str]) -> None:
        self._pid = os.getpid()
        self._owned = ExitStack()
        self._lock = threading.Lock()
        self._last_words = ""
        try:
            self._launch(find_program(), flags)
        except BaseException:
            self.close()
            raise

    def check(self) -> None:
        """Raises if the server has ended, since no retry could then succeed."""
        try:
            self._process.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            return
        with self._lock:
            self._last_words = self._last_words or self._describe_exit()
        self.close()  # The guard must not keep an id that another process may get.
        raise failed(grpc.StatusCode.UNAVAILABLE, self._last_words)

    def close(self) -> None:
        if os.getpid() == self._pid:
            self._owned.close()

    __del__ = close

    def _launch(self, program: str, flags: Sequence[str]) -> None:
        folder = _make_socket_folder()
        self._owned.callback(shutil.rmtree, folder, ignore_errors=True)
        self._log = Path(folder, "log")
        self.path = f"{folder}/socket"
        self.target = f"unix:{quote(os.fsencode(self.path))}"
        command = [program, f"--listen=unix:{self.path}", *flags]
        # Settings meant for another server must not open ports or turn on TLS in this one.
        env = {k: v for k, v in os.environ.items() if not k.startswith(("DUNGEON_", "OTEL_"))}
        with self._log.open("wb") as log:
            self._process = _start(self._owned, command, env=env, stdout=log, stderr=log)
        _start(self._owned, ["/bin/sh", "-c", _GUARD, str(self._process.pid), folder])

        deadline = time.monotonic() + _START_SECONDS
        while not _is_listening(self.path):
            if self._process.poll() is not None or time.monotonic() > deadline:
                message = f"{_PROGRAM} did not start: {self._log_tail()}"
                raise failed(grpc.StatusCode.UNAVAILABLE, message)
            time.sleep(0.002)

    def _describe_exit(self) -> str:
        status = self._process.returncode
        cause = f" ({signal.strsignal(-status)})" if status < 0 else ""
        return (
            f"the local {_PROGRAM} ended with exit status {status}{cause}. Call Client.local() "
            f"again for a new one. The end of its log:\n{self._log_tail()}"
        )

    def _log_tail(self) -> str:
        with suppress(FileNotFoundError):
            return "\n".join(self._log.read_text(errors="replace").splitlines()[-_LOG_LINES:])
        return "(the log has been deleted)"


def find_program() -> str:
    """The server that came with the package, or else the environment's, or else one on PATH."""
    from importlib import metadata  # It is slow to import.

    site = Path(__file__).parents[1]
    installs = metadata.distributions(name="dungeon-client", path=[str(site)])
    recorded = [
        os.path.normpath(site / row.split(",")[0])
        for install in installs
        for row in (install.read_text("RECORD") or "").splitlines()
        if f"/{_PROGRAM}," in row
    ]
    # `pip install --target` moves the programs after it has recorded where they are.
    moved = site / "bin" / _PROGRAM
    for place in moved, *recorded, Path(sysconfig.get_path("scripts"), _PROGRAM), _PROGRAM:
        if program := shutil.which(str(place)):
            return program
    raise FileNotFoundError(
        f"{_PROGRAM} is not on PATH, and did not come with this package. Install the package's "
        "wheel for your platform, which holds it, or run `cargo install --locked --path .` in a "
        "checkout of dungeon-solver"
    )


def check_listening(path: str) -> None:
    """`LocalServer.check` for a copy of a client, which cannot see the server's process."""
    if not _is_listening(path):
        message = (
            "this is a copy of a local client, whose server has ended or is on another machine"
        )
        raise failed(grpc.StatusCode.UNAVAILABLE, message)


def _make_socket_folder() -> str:
    parent = tempfile.gettempdir()
    # gRPC reads a comma as the end of a path, even if it is escaped.
    if len(os.fsencode(parent)) > _LONGEST_TMPDIR or "," in parent:
        parent = "/tmp"
    return tempfile.mkdtemp(prefix="dungeon-", dir=parent)


def _is_listening(path: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(path) == 0


def _start(stack: ExitStack, command: list[str], **options: Any) -> "subprocess.Popen[bytes]":
    """Starts a process that is killed when the stack closes."""
    with _stop_signals_blocked():
        # In a session of its own, it gets none of the terminal's signals.
        process = subprocess.Popen(
            command, bufsize=0, stdin=subprocess.PIPE, start_new_session=True, **options
        )
        _children.add(process)
        stack.enter_context(process)
        stack.callback(process.wait)
        stack.callback(process.kill)
    return process


@contextmanager
def _stop_signals_blocked() -> Iterator[None]:
    """A process that is started meanwhile inherits the mask, and so never sees these signals.

    systemd signals every process of a service at once, and the program needs its server to finish
    the work that it holds.
    """
    stop_signals = signal.SIGHUP, signal.SIGINT, signal.SIGTERM
    before = signal.pthread_sigmask(signal.SIG_BLOCK, stop_signals)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _disown_children() -> None:
    """A forked process must not hold the guard's input open once its parent has gone."""
    for process in _children:
        if process.stdin:
            process.stdin.close()
        process.poll()  # It finds no such child, and so will not warn that one is still running.


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_disown_children)
