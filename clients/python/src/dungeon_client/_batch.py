"""A run of grids held as whole arrays, so that no step needs Python code for each grid."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._errors import DungeonError
from ._grid import Cells, first_bad_cell, misfits, narrow

Counts: TypeAlias = NDArray[np.int64]


@dataclass
class Batch:
    """A grid that has failed keeps its place, with a shape of 0 x 0 and an entry in `errors`."""

    rows: Counts
    cols: Counts
    cells: Cells  # Read in C order, whatever its shape, it gives one grid after another.
    errors: dict[int, DungeonError] = field(default_factory=dict)

    def without(self, errors: dict[int, DungeonError], sizes: Counts) -> "Batch":
        """Fails some grids and drops their cells. `sizes` counts the cells of every grid."""
        good = np.ones(len(sizes), np.bool_)
        good[list(errors)] = False
        cells = self.cells.reshape(-1)[np.repeat(good, sizes)]
        return Batch(self.rows * good, self.cols * good, cells, self.errors | errors)

    def packed(self) -> "Batch":
        """The batch with flat cells of a wire type. A grid with a bad cell fails."""
        if (narrowed := narrow(self.cells)) is not None:
            return Batch(self.rows, self.cols, narrowed.reshape(-1), self.errors)
        cells = self.cells.reshape(-1)
        starts = offsets(self.rows * self.cols)
        errors = {}
        for index in owners(starts, misfits(cells)).tolist():
            grid = cells[starts[index] : starts[index + 1]].reshape(self.rows[index], -1)
            errors[index] = first_bad_cell(grid)
        return self.without(errors, np.diff(starts)).packed()


def offsets(sizes: Counts) -> Counts:
    """Where each item starts when they are laid end to end, and where the last one ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    sizes.cumsum(out=starts[1:])
    return starts


def owners(starts: Counts, marked: NDArray[np.bool_]) -> Counts:
    """Which of the items at these offsets hold a marked element."""
    if not marked.any():
        return np.empty(0, np.int64)
    marks_before = np.searchsorted(np.flatnonzero(marked), starts)
    return np.flatnonzero(np.diff(marks_before))


def misshapen(sizes: Counts, first_row: Counts, first_cell: Counts) -> NDArray[np.bool_]:
    """Which grids are empty or ragged, given their sizes and the offsets of rows and of cells."""
    # A grid is ragged if the width changes anywhere but at its first row.
    widths = np.diff(first_cell)
    changes = np.zeros(len(first_cell), np.bool_)
    np.not_equal(widths[1:], widths[:-1], out=changes[1:-1])
    changes[first_row] = False

    bad: NDArray[np.bool_] = sizes == 0
    bad[owners(first_row, changes)] = True
    return bad


def split(*bounds: tuple[Counts, int], most_items: int = sys.maxsize) -> Iterator[slice]:
    """Cuts items into the longest runs that keep within every bound.

    A bound is the size of each item, and the most that a run may hold. An item that is past a bound
    by itself gets a run of its own.
    """
    # A server's limit may be too large to add to a 64-bit total.
    totals = [(offsets(sizes), min(most, 2**62)) for sizes, most in bounds]
    count = len(bounds[0][0])
    start = 0
    while start < count:
        stop = start + most_items
        for total, most in totals:
            last_within = int(total.searchsorted(total[start] + most, "right")) - 1
            stop = min(stop, last_within)
        stop = max(stop, start + 1)
        yield slice(start, stop)
        start = stop
