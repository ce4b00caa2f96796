"""The time and memory that `dungeon` takes to read large inputs: SCRATCH."""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

# A fresh, small process starts the command, since a child's peak begins at its parent's size.
PEAK = """
import os, sys
print(os.wait4(os.posix_spawnp("dungeon", sys.argv[1:], os.environ), 0)[2].ru_maxrss)
"""


def run(*command: object) -> tuple[float, list[int]]:
    """The seconds that it takes, and its answers."""
    start = time.perf_counter()
    done = subprocess.run(["dungeon", *map(str, command)], capture_output=True, check=True)
    seconds = time.perf_counter() - start
    return seconds, [json.loads(line)["min_health"] for line in done.stdout.splitlines()]


def ratio(first: Path, second: Path) -> float:
    return statistics.median(run("batch", first)[0] / run("batch", second)[0] for _ in range(5))


def peak_bytes(command: str, source: Path) -> int:
    words = [sys.executable, "-S", "-c", PEAK, "dungeon", command, os.fspath(source)]
    return int(subprocess.run(words, capture_output=True, check=True).stdout.split()[-1]) << 10


def report(work: str, figure: float, target: float) -> None:
    verdict = "" if figure <= target else " MISSED"
    print(f"| {work} | {figure:.1f} x | {target} x{verdict} |", flush=True)


def main(scratch: Path) -> None:
    random = np.random.default_rng(1)
    print("| Work | Ratio | Target, at most |\n|---|--:|--:|")

    grid, csv, text = (
        random.integers(-1000, 1001, (3000, 3000)),
        scratch / "g.csv",
        scratch / "g.json",
    )
    np.savetxt(csv, grid, "%d", ",")
    text.write_text(json.dumps(grid.tolist(), separators=(",", ":")))
    assert run("batch", csv)[1] == run("batch", text)[1]
    report("Time for 3000 x 3000 as CSV, over the same as JSON", ratio(csv, text), 2)
    for name, source in ("CSV", csv), ("JSON", text):
        peak = max(peak_bytes(command, source) for command in ("solve", "batch"))
        report(
            f"Peak memory for that {name}, over the file's size", peak / source.stat().st_size, 3
        )

    stack = random.integers(-1000, 1001, (80, 1000, 1000), np.int32)
    many, few, plain = (scratch / f"{name}.npy" for name in ("many", "few", "plain"))
    np.save(many, np.asfortranarray(stack))
    np.save(few, np.asfortranarray(stack[:8]))
    np.save(plain, stack)
    assert run("batch", many)[1] == run("batch", plain)[1]
    report("Time for 80 grids of 1000 x 1000 in Fortran order, over 8", ratio(many, few), 14)

    for height in 40, 160:
        wide = random.integers(-1000, 1001, (height, 700_000), np.int16)
        np.save(many, np.asfortranarray(wide))
        np.save(plain, wide)
        assert run("batch", many)[1] == run("batch", plain)[1]
        report(f"Time for {height} x 700,000 in Fortran order, over C order", ratio(many, plain), 4)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
