"""Solves many grids as stacks, several calls at a time."""

import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from . import _input, _wire
from ._batch import Batch, Counts, offsets, split
from ._caller import Caller, SendLess
from ._errors import DungeonError, at_index
from ._grid import Cells
from ._results import NO_ANSWER, Solutions
from ._solve import GRID_REASONS, solve
from ._threads import Pool, result_of

Advance: TypeAlias = Callable[[int], object]


@dataclass
class _Answers:
    """For the grids of one batch."""

    min_health: Counts
    move_counts: Counts
    moves: list[bytes]
    errors: dict[int, DungeonError]


def solve_all(caller: Caller, grids: Any, route: bool, keep: bool, progress: bool) -> Solutions:
    _input.refuse_tables(grids)
    with progress_bar(operator.length_hint(grids), progress) as advance:
        return solve_many(caller, grids, route, keep, advance)


def solve_many(
    caller: Caller, grids: Any, route: bool, keep: bool, advance: Advance, first: int = 0
) -> Solutions:
    """`first` counts the grids of the job that came before these, for the places in errors."""
    healths = [np.empty(0, np.int64)]
    move_counts = [np.empty(0, np.int64)]
    moves: list[bytes] = []
    errors: dict[int, DungeonError] = {}
    done = 0

    pool = Pool(caller.concurrency)
    futures = (pool.submit(partial(_solve_batch, caller, b, route)) for b in _input.batches(grids))
    try:
        for answers in _in_order(futures, ahead=2 * caller.concurrency):
            for index, error in sorted(answers.errors.items()):
                errors[done + index] = at_index(error, first + done + index)
                if not keep:
                    raise errors[done + index]
            healths.append(answers.min_health)
            if route:
                move_counts.append(answers.move_counts)
                moves += answers.moves
            done += len(answers.min_health)
            advance(len(answers.min_health))
    except BaseException:
        caller.scope.cancel()  # It ends the calls that are still in flight.
        raise

    min_health = np.concatenate(healths)
    if keep:
        min_health = np.ma.masked_array(min_health, min_health == NO_ANSWER, fill_value=NO_ANSWER)
    routes = (offsets(np.concatenate(move_counts)), b"".join(moves)) if route else None
    return Solutions(min_health, errors, routes)


def _in_order(futures: Iterable[Future[_Answers]], ahead: int) -> Iterator[_Answers]:
    """Their results, with no more than `ahead` of them begun and not yet yielded."""
    pending: deque[Future[_Answers]] = deque()
    for future in futures:
        pending.append(future)
        while pending and (len(pending) >= ahead or pending[0].done()):
            yield result_of(pending.popleft())
    while pending:
        yield result_of(pending.popleft())


def _solve_batch(caller: Caller, batch: Batch, route: bool) -> _Answers:
    caller.scope.time_left()  # A batch of bad grids makes no call that would check it.
    count = len(batch.rows)
    if count > 1:  # A lone grid may be larger than memory, and is packed in bands.
        batch = batch.packed()
    answers = _Answers(
        min_health=np.full(count, NO_ANSWER),
        move_counts=np.zeros(count, np.int64),
        moves=[],
        errors=batch.errors,
    )
    good = np.flatnonzero(batch.rows)
    if not len(good):
        return answers
    rows, cols = batch.rows[good], batch.cols[good]
    starts = offsets(rows * cols)

    def cut_from(first: int) -> deque[slice]:
        rest = _fit(caller, rows[first:], cols[first:], batch.cells.itemsize, route)
        return deque(slice(first + run.start, first + run.stop) for run in rest)

    stack_bytes = caller.stack_bytes
    runs = cut_from(0)
    while runs:
        if stack_bytes != caller.stack_bytes:  # Any thread of the job may lower it.
            stack_bytes = caller.stack_bytes
            runs = cut_from(runs[0].start)
        run = runs.popleft()
        cells = batch.cells if count == 1 else batch.cells[starts[run.start] : starts[run.stop]]
        try:
            healths, moves = _solve_run(caller, rows[run], cols[run], cells, route)
        except SendLess:
            runs.appendleft(run)
        except DungeonError as error:
            if error.reason not in GRID_REASONS:
                raise
            if run.stop - run.start == 1:
                answers.errors[int(good[run.start])] = error
            else:  # A stack fails as a whole. Halving it isolates the grids that are at fault.
                middle = (run.start + run.stop) // 2
                runs.extendleft([slice(middle, run.stop), slice(run.start, middle)])
        else:
            answers.min_health[good[run]] = healths
            if route:
                answers.move_counts[good[run]] = rows[run] + cols[run] - 2
                answers.moves.append(moves)
    return answers


def _fit(
    caller: Caller, rows: Counts, cols: Counts, cell_bytes: int, route: bool
) -> Iterator[slice]:
    """Cuts grids into runs that each fit one call."""
    limits = caller.limits()
    room = _wire.room(limits, caller.stack_bytes)
    bounds = [
        (rows * cols * cell_bytes + _wire.SHAPE_BYTES, room),
        (np.ones_like(rows), limits.max_stack_grids),
    ]
    if route:
        bounds.append((rows + cols - 2, limits.max_stack_moves))
    return split(*bounds)


def _solve_run(
    caller: Caller, rows: Counts, cols: Counts, cells: Cells, route: bool
) -> tuple[Counts, bytes]:
    """The grids' answers, and all of their moves end to end."""
    if len(rows) == 1:
        solution = solve(caller, cells.reshape(rows[0], cols[0]), route, table=False)
        return np.array([solution.min_health]), (solution.moves or "").encode()
    reply = caller.unary("SolveStack", _wire.stack_request(rows, cols, cells, route))
    healths = np.array(reply.min_health, np.int64)
    moves = reply.moves
    expected_moves = (rows + cols - 2).sum() if route else 0
    if len(healths) != len(rows) or healths.min() < 1 or len(moves) != expected_moves:
        raise _wire.bad_reply("a reply that does not match its stack")
    return healths, moves


@contextmanager
def progress_bar(total: int, shown: bool) -> Iterator[Advance]:
    if not shown:
        yield lambda _: None
        return
    from tqdm.auto import tqdm

    # tqdm's monitor is a thread that would outlive the bar.
    bar = type("Bar", (tqdm,), {"monitor_interval": 0})
    with bar(total=total or None, unit=" grids", unit_scale=True) as shown_bar:
        yield shown_bar.update
