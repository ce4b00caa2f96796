"""Solves one grid of any size, or the first few of those that a stream holds."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import grpc
import numpy as np

from . import _wire
from ._batch import split
from ._caller import Caller
from ._errors import DungeonError
from ._grid import Cells, as_array, check, is_small, pack
from ._replicas import Lane
from ._results import Solution
from ._scope import on_main_thread
from ._threads import off_main_thread

Outcome: TypeAlias = Solution | DungeonError

# What a well-formed grid can fail for. Any other failure is not its fault.
GRID_REASONS = "BAD_CELL", "LIMIT_EXCEEDED"


def solve(caller: Caller, grid: object, route: bool, table: bool) -> Solution:
    cells = as_array(grid)
    # A grid that may be too large for memory is only checked here, and is packed in bands.
    if cells.size <= _wire.MESSAGE_ROOM:
        cells = pack(cells)
    else:
        check(cells)
    while True:
        limits = caller.limits()
        try:
            return _send_one(caller, cells, route, table)
        except DungeonError as error:
            # It is worth another try if the error showed that one replica takes smaller messages.
            if error.reason != "LIMIT_EXCEEDED" or caller.limits() == limits:
                raise


def solve_blocking(caller: Caller, grid: object, route: bool, table: bool) -> Solution:
    """`solve` for the program's own threads, where a Ctrl-C may land. `Lane` has the reasons."""
    if not is_small(grid):
        caller.lane = Lane.SHARED
        return off_main_thread(caller.scope, lambda: solve(caller, grid, route, table))
    caller.lane = Lane.SMALL_ON_MAIN_THREAD if on_main_thread() else Lane.SMALL
    try:
        return solve(caller, grid, route, table)
    except BaseException as failure:
        if on_main_thread() and not isinstance(failure, DungeonError):
            caller.replicas.close_main_thread_channels()
        raise


def solve_alone(caller: Caller, grid: Cells | DungeonError, route: bool, table: bool) -> Outcome:
    """As `solve_blocking`, but an error that is the grid's own fault is returned."""
    if isinstance(grid, DungeonError):
        return grid
    return _outcome(lambda: solve_blocking(caller, grid, route, table))


def solve_first(
    caller: Caller, waiting: Sequence[Cells | DungeonError], route: bool, table: bool
) -> list[Outcome]:
    """The outcomes of one or more of the waiting grids, from the first on."""
    grids = [grid for grid in waiting if not isinstance(grid, DungeonError)]
    solved = deque(_send_batch(caller, grids, route, table) if grids else [])
    outcomes: list[Outcome] = []
    for grid in waiting:
        if isinstance(grid, DungeonError):
            outcomes.append(grid)
        elif solved:
            outcomes.append(solved.popleft())
        else:
            break
    return outcomes


def _send_batch(caller: Caller, grids: list[Cells], route: bool, table: bool) -> list[Outcome]:
    """Makes one call, for as many of the grids as fit in a message."""
    limits = caller.limits()
    room = _wire.room(limits)
    sizes = np.array([grid.nbytes + _wire.HEADER_BYTES for grid in grids])
    if sizes[0] <= room:
        count = next(split((sizes, room), most_items=limits.max_items_per_message)).stop
        try:
            results = caller.batch(_wire.batch_request(grids[:count], route, table))
            return _wire.read_results(results, count)
        except DungeonError as error:
            if error.reason != "LIMIT_EXCEEDED":
                raise
    # The first grid is too large for a batch, or this replica takes less than the others.
    return [_outcome(lambda: solve(caller, grids[0], route, table))]


def _outcome(solve_grid: Callable[[], Solution]) -> Outcome:
    try:
        return solve_grid()
    except DungeonError as error:
        if error.reason not in GRID_REASONS:
            raise
        return error


def _send_one(caller: Caller, grid: Cells, route: bool, table: bool) -> Solution:
    limits = caller.limits()
    room = _wire.room(limits)
    if table and grid.size > limits.max_table_cells:  # Not worth sending, and may not fit memory.
        raise _table_too_large(grid.size, limits.max_table_cells)
    # An upload cannot return a table.
    if table or grid.size <= room:
        packed = pack(grid)
        if table or packed.nbytes <= room:
            reply = caller.unary("Solve", _wire.solve_request(packed, route, table))
            return _wire.read_solution(reply.solution)
    reply = caller.upload(lambda: _bands(grid, room, route))
    solution = _wire.read_solution(reply.solution)
    return replace(solution, health=_health(grid, solution))


def _bands(grid: Cells, room: int, route: bool) -> Iterator[bytes]:
    """The messages of an upload, from the bottom of the grid to its top."""
    rows, cols = grid.shape
    step = max(1, room // (cols * _widest_cell(grid.dtype)))
    for top in reversed(range(0, rows, step)):
        yield _wire.band_request(pack(grid[top : top + step]), top, rows, route)


def _widest_cell(dtype: np.dtype[Any]) -> int:
    """The most bytes that a cell of this type can need on the wire, where cells are signed."""
    if dtype.kind == "f":
        return 4
    return min(np.promote_types(dtype, np.int8).itemsize, 4)


def _health(grid: Cells, solution: Solution) -> list[int] | None:
    """The health along the route, which the server cannot give since it kept no cells."""
    if solution.moves is None:
        return None
    is_down = np.frombuffer(solution.moves.encode(), np.uint8) == ord("D")
    rows = np.concatenate(([0], np.cumsum(is_down)))
    cols = np.arange(len(rows)) - rows
    gains = np.cumsum(grid[rows, cols].astype(np.int64))
    return list((solution.min_health + gains).tolist())


def _table_too_large(found: int, most: int) -> DungeonError:
    """The error that the server would give."""
    message = f"the table has {found} cells; the limit max_table_cells is {most}"
    metadata = {"limit": "max_table_cells", "found": str(found), "max": str(most)}
    return DungeonError(grpc.StatusCode.RESOURCE_EXHAUSTED, "LIMIT_EXCEEDED", message, metadata)
