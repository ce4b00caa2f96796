"""The manual's Python runs as written, and prints what the pages show."""

import re
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from support import assert_solved, least_health

ROOT = Path(__file__).parents[3]


def blocks(page):
    """Each block of Python, with the output that is shown just below it."""
    pattern = r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?"
    found = re.findall(pattern, (ROOT / page).read_text(), re.DOTALL)
    assert found
    return found


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a page in a folder that has the guide's file of levels, and gives its variables."""

    def run(page, servers=None):
        names = {}
        for code, output in blocks(page):
            code = re.sub(r"localhost:(\d+)", lambda port: servers[port[1]].address, code)
            exec(code, names)  # noqa: S102
            assert capsys.readouterr().out == output
        names["client"].close()
        return names

    monkeypatch.chdir(tmp_path)
    exec(next(code for code, _ in blocks("docs/python.md") if "to_parquet" in code), {})  # noqa: S102
    return run


def test_the_readme(run, monkeypatch):
    monkeypatch.chdir(ROOT)
    solved = run("README.md")["solved"]
    grids = [np.stack(grid).tolist() for grid in solved["grid"]]
    assert_solved(grids, solved["min_health"], solved["moves"])


def test_the_packages_readme(run):
    run("clients/python/README.md")


def test_the_guide(run, start_server, start_tls_server, tmp_path):
    secure = start_tls_server(f"--tls-client-ca={tmp_path}/ca.crt")
    run("docs/python.md", {"50051": start_server(), "50052": start_server(), "50443": secure})
    for name in "solved.parquet", "solved-too.parquet":
        table = pq.read_table(name)
        assert table["id"].to_pylist() == list(range(10_000))
        assert_solved(table["grid"][-50:].to_pylist(), table["min_health"][-50:].to_pylist())


def test_the_designers_guide(run):
    names = run("docs/level-design.md")
    names["grid"][2, 2] -= 3
    assert least_health(names["grid"].tolist()) == 8


def need_with_walls(grid, walls):
    """The health needed on routes that enter no wall, which is infinite if there are none."""
    need = np.full((len(grid) + 1, len(grid[0]) + 1), np.inf)
    need[-1, -2] = 1
    for r, c in reversed(np.argwhere(~walls).tolist()):
        need[r, c] = max(1, min(need[r + 1, c], need[r, c + 1]) - grid[r, c])
    return need[0, 0]


@pytest.mark.parametrize("largest", [100, 500_000_000 // (6 + 6)], ids=["usual", "at the bound"])
def test_what_the_designers_guide_says_of_walls(client, largest):
    rng = np.random.default_rng(1)
    grids = rng.choice([-largest, largest], (1000, 6, 6), p=[0.6, 0.4])
    grids[:200], grids[200:400] = largest, -largest
    walls = rng.random(grids.shape) < 0.15
    truth = np.array(list(map(need_with_walls, grids, walls)))
    blocked = truth == np.inf

    needs = client.solve_many(np.where(walls, -(10**9), grids)).min_health
    assert np.array_equal(np.where(needs > 10**9 // 2, np.inf, needs), truth)
    assert (needs[blocked] < 10**9).any()
    mild = client.solve_many(np.where(walls, -128, grids)).min_health
    assert (mild != truth)[~blocked].any()
