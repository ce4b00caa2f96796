"""What callers get from a full server: SCRATCH. ROWS may name the rows to run, with spaces."""

import asyncio
import os
import sys
from pathlib import Path

import fairness_careless
import fairness_honest

LOADS = fairness_careless.LOADS | fairness_honest.LOADS


async def main(scratch: Path, names: list[str]) -> None:
    print("| Row | Figure | Target | Holds |\n|---|---|---|---|")
    for name in names:
        row = await LOADS[name](scratch)
        verdict = "yes" if row.holds else "MISSED"
        print(f"| `{name}` | {row.figure} | {row.target} | {verdict} |", flush=True)


if __name__ == "__main__":
    chosen = os.environ.get("ROWS", "").split() or list(LOADS)
    for name in chosen:
        if name not in LOADS:
            sys.exit(f"error: no row is named '{name}'; expected one of {', '.join(LOADS)}")
    asyncio.run(main(Path(sys.argv[1]), chosen))
