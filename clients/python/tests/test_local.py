"""`Client.local()`: finding the server, and what becomes of it."""

import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support import DUNGEON, failure, processes_naming, python, wait_for

import dungeon_client
from dungeon_client import Client

SOLVE = """
from dungeon_client import Client
with Client.local() as client:
    print(client.solve([[-6]]).min_health)
"""


@pytest.fixture
def folder(tmp_path_factory, monkeypatch):
    """Where the test's local servers keep their files."""
    folder = tmp_path_factory.mktemp("t")
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr("tempfile.tempdir", None)
    return folder


def write_server(path, first=""):
    """A script that runs a command and then becomes the real server."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\n{first}\nexec {shutil.which("dungeon-server")} "$@"\n')
    path.chmod(0o755)


@pytest.fixture
def platform_wheel(tmp_path):
    """The package, with a server that leaves the file `used` in its working folder."""
    root = tmp_path / "wheel"
    shutil.copytree(Path(dungeon_client.__file__).parent, root / "dungeon_client")
    write_server(root / "dungeon_client-1.data/scripts/dungeon-server", ": >used")
    (info := root / "dungeon_client-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: dungeon-client\nVersion: 1\n")
    (info / "WHEEL").write_text("Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n")
    (info / "RECORD").touch()
    archive = Path(shutil.make_archive(root, "zip", root))
    return archive.rename(tmp_path / "dungeon_client-1-py3-none-any.whl")


@pytest.mark.parametrize("place", ["venv", "--user", "--target", "--prefix"])
def test_the_server_that_came_with_the_package_is_used(platform_wheel, tmp_path, place):
    home = tmp_path / "a: home"
    if place == "venv":
        home = tmp_path / "a venv"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
    # The base interpreter, since pip refuses --user in a virtual environment.
    program = home / "bin/python" if place == "venv" else sys._base_executable
    env = os.environ | {"PYTHONUSERBASE": str(home), "PYTHONPATH": os.pathsep.join(sys.path)}
    flags = {"venv": [], "--user": ["--user", "--break-system-packages"]}.get(place, [place, home])
    install = ["-m", "pip", "install", "-qI", "--no-index", "--no-compile", *flags, platform_wheel]
    subprocess.run([program, *install], env=env, check=True)

    (package,) = home.glob("**/dungeon_client/_local.py")
    code = f"import sys; sys.path.insert(0, {str(package.parents[1])!r}){SOLVE}"
    assert python(code, cwd=tmp_path) == "7\n"
    assert (tmp_path / "used").exists()


def test_the_environments_server_is_found_though_it_is_not_activated(tmp_path, monkeypatch):
    write_server(tmp_path / "dungeon-server")
    monkeypatch.setattr(sysconfig, "get_path", {"scripts": str(tmp_path)}.get)
    monkeypatch.setenv("PATH", "")
    with Client.local() as client:
        assert client.solve(DUNGEON).min_health == 7


def test_with_no_server_it_says_how_to_get_one(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda _: None)
    with pytest.raises(FileNotFoundError, match=r"is not on PATH.*wheel.*cargo install"):
        Client.local()


def test_a_server_that_cannot_start_leaves_nothing(folder):
    assert "--max-cols" in failure(Client.local, "--max-cols=none").message
    with pytest.raises(ValueError, match="retry_for"):
        Client.local(retry_for=-1)
    assert not processes_naming(folder) and not any(folder.iterdir())


def test_it_ignores_the_settings_of_other_servers(monkeypatch):
    monkeypatch.setenv("DUNGEON_MAX_COLS", "1")
    with Client.local() as client:
        assert client.solve(DUNGEON).min_health == 7


@pytest.mark.parametrize("name", ["x" * 90, "é" * 45, "%41 ?#", "a,b"], ids=lambda name: name[:6])
def test_any_temporary_folder(folder, name):
    (folder / name).mkdir()
    assert python(SOLVE, env=os.environ | {"TMPDIR": str(folder / name)}) == "7\n"


@pytest.fixture
def server_pid(tmp_path, monkeypatch):
    """A function that gives the id of the local server that was started last."""
    write_server(tmp_path / "dungeon-server", f"echo $$ >{tmp_path}/pid")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    return lambda: int((tmp_path / "pid").read_text())


def test_a_server_that_has_died_is_reported_and_not_waited_for(server_pid):
    with Client.local(retry_for=float("inf"), timeout=120) as client:
        assert client.solve(DUNGEON).min_health == 7
        os.kill(server_pid(), signal.SIGKILL)
        os.waitid(os.P_PID, server_pid(), os.WEXITED | os.WNOWAIT)
        for solve in client.solve_many, lambda grids: list(client.stream(grids)):
            error = failure(solve, [DUNGEON] * 2)
            assert error.reason == "UNAVAILABLE"
            assert "exit status -9 (Killed" in error.message and "listening" in error.message


SIGNAL_EVERY_CHILD = """
import os, signal
from dungeon_client import Client, _local

client = Client.local(retry_for=0)
assert not signal.pthread_sigmask(signal.SIG_BLOCK, [])
for stop in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
    for child in _local._children:
        child.send_signal(stop)
    assert all(client.solve([[-6]]).min_health == 7 for _ in range(100))
print([child.poll() for child in _local._children], flush=True)
os._exit(0)  # Only the guard is left to end the server.
"""


def test_signals_to_a_whole_service_leave_the_server_to_its_parent(folder):
    assert python(SIGNAL_EVERY_CHILD) == "[None, None]\n"
    wait_for(lambda: not processes_naming(folder) and not any(folder.iterdir()), "the clean-up")


def test_a_forgotten_client_takes_its_server_with_it(folder):
    client = Client.local()
    assert client.solve(DUNGEON).min_health == 7
    del client
    wait_for(lambda: not processes_naming(folder) and not any(folder.iterdir()), "the clean-up")


FORK_AND_EXIT = """
import os, sys, warnings
from dungeon_client import Client

warnings.simplefilter("error", ResourceWarning)
warnings.simplefilter("ignore", DeprecationWarning)
with Client.local(retry_for=1) as client:
    if not os.fork():
        sys.exit()
    assert os.wait()[1] == 0
    print(client.solve([[-6]]).min_health)
"""


def test_a_forked_child_that_exits_leaves_the_server_alone():
    assert python(FORK_AND_EXIT) == "7\n"


FORK_AND_DIE = """
import os, signal, sys
from dungeon_client import Client

client = Client.local()
if os.fork():
    os.kill(os.getpid(), signal.SIGKILL)
print(sys.stdin.read())
"""


def test_the_server_ends_with_its_parent_though_a_forked_child_lives(folder):
    command = [sys.executable, "-c", FORK_AND_DIE]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert parent.wait(120) == -signal.SIGKILL
        wait_for(lambda: not processes_naming(folder) and not any(folder.iterdir()), "the clean-up")
        assert parent.communicate(b"alive", 120)[0] == b"alive\n"
