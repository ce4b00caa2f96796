"""job.py TARGET: solves the JSON lines on standard input, and prints each answer as it comes."""

import json
import sys

from dungeon_client import Client

with Client(sys.argv[1]) as client:
    grids = (json.loads(line)["grid"] for line in sys.stdin)
    for result in client.stream(grids, ahead=2000):
        print(result.index, result.min_health, flush=True)
