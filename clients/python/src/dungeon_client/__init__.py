"""A client for dungeon-server, which finds the least health that survives a dungeon.

with Client("localhost:50051") as client:
    client.solve([[-2, -3, 3], [-5, -10, 1], [10, 30, -5]]).min_health  # 7
"""

from ._async import AsyncClient
from ._client import Client
from ._errors import DungeonError
from ._results import Result, Solution, Solutions
from ._stream import AsyncStream, Stream

__version__ = "0.4.0"
__all__ = [
    "AsyncClient",
    "AsyncStream",
    "Client",
    "DungeonError",
    "Result",
    "Solution",
    "Solutions",
    "Stream",
]
