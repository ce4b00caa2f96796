"""What the client's methods return."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import NDArray

from ._errors import DungeonError

if TYPE_CHECKING:
    import pyarrow as pa

# What lies under the mask. To code that drops the mask, a grid that failed is beyond any knight.
NO_ANSWER = np.iinfo(np.int64).max


class _Answer:
    __slots__ = ()
    moves: str | None

    @property
    def path(self) -> list[tuple[int, int]] | None:
        """With `route=True`, the (row, column) of each room of the route, from 0."""
        if self.moves is None:
            return None
        rows = itertools.accumulate((move == "D" for move in self.moves), initial=0)
        return [(row, step - row) for step, row in enumerate(rows)]


def _equal(one: Any, other: Any) -> Any:
    """A dataclass's own == would ask an array whether it is true."""
    if type(other) is not type(one):
        return NotImplemented
    return all(_same(getattr(one, f.name), getattr(other, f.name)) for f in fields(one))


def _same(one: Any, other: Any) -> Any:
    if isinstance(one, np.ndarray) or isinstance(other, np.ndarray):
        return np.array_equal(one, other)
    return one is other or one == other


@dataclass(frozen=True, slots=True)
class Solution(_Answer):
    """The answer for one grid.

    Attributes:
        min_health: The least starting health.
        moves: With `route=True`, a letter for each move, R for right and D for down.
        health: With `route=True`, the health on leaving each room of the route.
        table: With `table=True`, the health needed on entering each room of the grid.
    """

    min_health: int
    moves: str | None = None
    health: list[int] | None = None
    table: NDArray[np.int64] | None = None

    __eq__ = _equal


@dataclass(frozen=True, slots=True)
class Result(_Answer):
    """What became of the grid at `index` among many: the fields of `Solution`, or an `error`.

    Attributes:
        item: In a stream with a `key`, the source's item that this result answers.
    """

    index: int
    min_health: int | None = None
    moves: str | None = None
    health: list[int] | None = None
    table: NDArray[np.int64] | None = None
    error: DungeonError | None = None
    item: Any = None

    __eq__ = _equal


class Solutions:
    """The answers for many grids, in their order. Indexing or iterating gives a `Result` for each.

    Attributes:
        min_health: The least starting health of each. With `errors="keep"` it is a masked array,
            masked where a grid failed.
        errors: The error of each grid that failed, by its index from 0.
    """

    def __init__(
        self,
        min_health: NDArray[np.int64],
        errors: dict[int, DungeonError],
        routes: tuple[NDArray[np.int64], bytes] | None,
    ) -> None:
        self.min_health = min_health
        self.errors = errors
        self._routes = routes  # As in Arrow: the offsets, and all the moves end to end.

    def __len__(self) -> int:
        return len(self.min_health)

    @overload
    def __getitem__(self, index: int) -> Result: ...
    @overload
    def __getitem__(self, index: slice) -> list[Result]: ...
    def __getitem__(self, index: int | slice) -> Result | list[Result]:
        at = range(len(self))[index]
        if isinstance(at, range):
            return [self[each] for each in at]
        if at in self.errors:
            return Result(at, error=self.errors[at])
        return Result(at, self.min_health.item(at), self.moves[at] if self.moves else None)

    def __iter__(self) -> Iterator[Result]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"<Solutions: {len(self)} grids, {len(self.errors)} failed, {self.min_health}>"

    @cached_property
    def moves(self) -> list[str | None] | None:
        """With `route=True`, the moves of each route, or None for a grid that failed."""
        if self._routes is None:
            return None
        starts, letters = self._routes
        text = letters.decode()
        moves: list[str | None] = [text[a:b] for a, b in itertools.pairwise(starts.tolist())]
        for index in self.errors:
            moves[index] = None
        return moves

    def to_arrow(self) -> pa.Table:
        """The columns min_health, moves, error_reason and error, null where there is no value."""
        import pyarrow as pa

        failed = np.zeros(len(self), np.bool_)
        failed[list(self.errors)] = True
        errors = self.errors.values()
        which_error = pa.array(np.cumsum(failed) - 1, mask=~failed)
        return pa.table(
            {
                "min_health": pa.array(np.asarray(self.min_health), mask=failed),
                "moves": self._moves_column(failed),
                "error_reason": pa.array([e.reason for e in errors], pa.string()).take(which_error),
                "error": pa.array([e.message for e in errors], pa.string()).take(which_error),
            }
        )

    def _moves_column(self, failed: NDArray[np.bool_]) -> pa.Array:
        import pyarrow as pa

        if self._routes is None:
            return pa.nulls(len(self), pa.string())
        starts, letters = self._routes
        validity = np.packbits(~failed, bitorder="little")
        buffers = [pa.py_buffer(buffer) for buffer in (validity, starts, letters)]
        moves = pa.Array.from_buffers(pa.large_string(), len(self), buffers)
        return moves.cast(pa.string()) if len(letters) < 2**31 else moves
