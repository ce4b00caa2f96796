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


@dataclass
class _Stack:
    """Some of the good grids of a batch."""

    indices: Counts  # Where each grid is in the batch.
    rows: Counts
    cols: Counts
    cells: Cells

    def __len__(self) -> int:
        return len(self.indices)

    def move_counts(self) -> Counts:
        return self.rows + self.cols - 2

    def cut(self, runs: list[slice]) -> list["_Stack"]:
        starts = offsets(self.rows * self.cols)
        parts = []
        for run in runs:
            cells = self.cells[starts[run.start] : starts[run.stop]]
            parts.append(_Stack(self.indices[run], self.rows[run], self.cols[run], cells))
        return parts

    def halves(self) -> list["_Stack"]:
        middle = len(self) // 2
        return self.cut([slice(0, middle), slice(middle, len(self))])


def solve_all(caller: Caller, grids: Any, route: bool, keep: bool, progress: bool) -> Solutions:
    """`solve_many` as a whole job, with a progress bar of its own."""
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
    batches = _input.batches(grids)
    futures = (pool.submit(partial(_solve_batch, caller, batch, route)) for batch in batches)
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

    unsolved = [_Stack(good, batch.rows[good], batch.cols[good], batch.cells)]  # The next is last.
    while unsolved:
        stack = unsolved.pop()
        # Each stack is measured just before it is sent, since any call may lower a limit.
        runs = _runs_that_fit(caller, stack, route)
        if len(runs) > 1:
            unsolved += reversed(stack.cut(runs))
            continue
        try:
            healths, moves = _solve_stack(caller, stack, route)
        except SendLess:
            unsolved.append(stack)
        except DungeonError as error:
            if error.reason not in GRID_REASONS:
                raise
            if len(stack) == 1:
                answers.errors[stack.indices.item()] = error
            else:  # A stack fails as a whole. Halving it isolates the grids that are at fault.
                unsolved += reversed(stack.halves())
        else:
            answers.min_health[stack.indices] = healths
            if route:
                answers.move_counts[stack.indices] = stack.move_counts()
                answers.moves.append(moves)
    return answers


def _runs_that_fit(caller: Caller, stack: _Stack, route: bool) -> list[slice]:
    """Cuts the grids into runs that each fit one call."""
    limits = caller.limits()
    grid_bytes = stack.rows * stack.cols * stack.cells.itemsize + _wire.SHAPE_BYTES
    bounds = [(grid_bytes, _wire.room(limits, caller.stack_bytes))]
    if route:
        bounds.append((stack.move_counts(), limits.max_stack_moves))
    return list(split(*bounds, most_items=limits.max_stack_grids))


def _solve_stack(caller: Caller, stack: _Stack, route: bool) -> tuple[Counts, bytes]:
    """The grids' answers, and all of their moves end to end."""
    if len(stack) == 1:
        grid = stack.cells.reshape(stack.rows[0], stack.cols[0])
        solution = solve(caller, grid, route, table=False)
        return np.array([solution.min_health]), (solution.moves or "").encode()
    request = _wire.stack_request(stack.rows, stack.cols, stack.cells, route)
    reply = caller.unary("SolveStack", request)
    healths = np.array(reply.min_health, np.int64)
    moves = reply.moves
    expected_moves = stack.move_counts().sum() if route else 0
    if len(healths) != len(stack) or healths.min() < 1 or len(moves) != expected_moves:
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
