"""The package's one exception."""

from collections.abc import Mapping
from typing import Any

import grpc


class DungeonError(Exception):
    """A grid or a call failed.

    Attributes:
        code: The gRPC status.
        reason: The cause, for programs, such as "RAGGED_GRID". If the failure came from the
            network or a proxy, it is the name of the status.
        message: The cause, for people.
        metadata: The values in the message, and `grid` for one grid among many. Positions count
            from 1.
        unanswered: If it ended a stream, that stream's list of the same name.
    """

    __module__ = "dungeon_client"  # As tracebacks and pickles name it.

    def __init__(
        self, code: grpc.StatusCode, reason: str, message: str, metadata: Mapping[str, str] = {}
    ) -> None:
        super().__init__(code, reason, message)
        self.code = code
        self.reason = reason
        self.message = message
        self.metadata = dict(metadata)
        self.unanswered: list[Any] = []

    def __str__(self) -> str:
        place = f"grid {self.metadata['grid']}: " if "grid" in self.metadata else ""
        return f"{self.reason}: {place}{self.message}"


def invalid(reason: str, message: str, **metadata: object) -> DungeonError:
    """An error that is found before anything is sent."""
    texts = {key: str(value) for key, value in metadata.items()}
    return DungeonError(grpc.StatusCode.INVALID_ARGUMENT, reason, message, texts)


def failed(code: grpc.StatusCode, message: str) -> DungeonError:
    """An error that has no reason but its status."""
    return DungeonError(code, code.name, message)


def at_index(error: DungeonError, index: int) -> DungeonError:
    """The same error, for the grid at this index of the caller's input."""
    metadata = error.metadata | {"grid": str(index + 1)}
    placed = DungeonError(error.code, error.reason, error.message, metadata)
    placed.__cause__ = error.__cause__
    return placed
