"""Cuts whatever holds many grids into batches, each at most one stack of 8-bit cells."""

import importlib.util
import itertools
from collections.abc import Iterable, Iterator, Mapping, MappingView, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._batch import Batch, misshapen, offsets, split
from ._errors import DungeonError, invalid
from ._grid import NUMERIC, Cells, as_array, is_pandas
from ._wire import MESSAGE_ROOM, SHAPE_BYTES, STACK_ROOM

_NO_CELLS = np.empty((0, 0), np.int8)


def refuse_tables(grids: object) -> None:
    """Iterating over these would give their column names, keys or letters."""
    if isinstance(grids, Mapping | str | bytes) or hasattr(type(grids), "columns"):
        kind = type(grids).__name__
        raise TypeError(
            f"expected grids, such as a list or one column of a table, not a {kind}; "
            "solve_table takes a whole table"
        )


def is_collection(grids: object) -> bool:
    """Whether it is a list, an array or a column, which still holds a grid that has been read."""
    return isinstance(grids, Sequence | MappingView) or hasattr(type(grids), "__array__")


def batches(grids: Any) -> Iterator[Batch]:
    if _is_arrow(grids):
        from . import _arrow

        column = _arrow.as_column(grids)
        return _arrow.batches(column) if _arrow.holds_numbers(column) else _one_by_one(column)
    if isinstance(grids, memoryview):
        grids = np.asarray(grids)
    if isinstance(grids, np.ndarray) and _is_stack(grids):
        return _stacked(np.asarray(grids))
    if _is_column_of_objects(grids):
        grids = grids.tolist()
    if type(grids) is list and _starts_with_nested_arrays(grids):
        return _from_pandas(grids)
    return _one_by_one(grids)


def iterate(grids: Iterable[object]) -> Iterator[object]:
    try:
        return iter(grids)
    except (TypeError, NotImplementedError) as cause:
        message = f"the grids are of type {type(grids).__name__}, which cannot be read: {cause}"
        raise invalid("MALFORMED_INPUT", message) from cause


def _is_arrow(grids: Any) -> bool:
    if is_pandas(grids):  # pandas also exports other columns, by guessing at their type.
        return hasattr(grids.dtype, "pyarrow_dtype")
    if any(name in str(getattr(grids, "dtype", "")) for name in ("Object", "Int128")):
        return False  # Polars exports these in forms that only it can read.
    exports = hasattr(grids, "__arrow_c_stream__") or hasattr(grids, "__arrow_c_array__")
    return exports and importlib.util.find_spec("pyarrow") is not None


def _is_stack(grids: Cells) -> bool:
    numeric = grids.dtype.kind in NUMERIC and not np.ma.is_masked(grids)
    return grids.ndim == 3 and grids.size > 0 and numeric


def _is_column_of_objects(grids: Any) -> bool:
    is_column = is_pandas(grids) or (type(grids) is np.ndarray and grids.ndim == 1)
    return is_column and grids.dtype == object


def _starts_with_nested_arrays(grids: list[Any]) -> bool:
    first = next((grid for grid in grids if grid is not None), None)
    return _nested_size(first) > 0


def _stacked(grids: Cells) -> Iterator[Batch]:
    count, rows, cols = grids.shape
    step = max(1, STACK_ROOM // (rows * cols + SHAPE_BYTES))
    for start in range(0, count, step):
        cells = grids[start : start + step]
        yield Batch(np.full(len(cells), rows), np.full(len(cells), cols), cells)


def _from_pandas(grids: list[Any]) -> Iterator[Batch]:
    """Grids as pandas reads them from Parquet: each is an array of arrays, one for each row."""
    sizes = np.fromiter(map(_nested_size, grids), np.int64, len(grids))
    for run in split((sizes + SHAPE_BYTES, MESSAGE_ROOM)):
        batch = _join_nested(grids[run], sizes[run] > 0)
        if batch is None:
            yield from _one_by_one(grids[run])
        else:
            yield batch


def _nested_size(grid: Any) -> int:
    """The cells in an array of arrays, if its rows are all like the first. Otherwise 0."""
    if type(grid) is not np.ndarray or grid.ndim != 1 or not len(grid):
        return 0
    first_row = grid[0]
    return len(grid) * first_row.size if type(first_row) is np.ndarray else 0


def _join_nested(grids: list[Any], nested: NDArray[np.bool_]) -> Batch | None:
    """Reads the grids in one step, or gives None if one of them has to be read alone.

    `nested` marks the arrays of arrays. Any other grid must be a bad one, such as a null.
    """
    if not nested.any():
        return None
    picked = list(itertools.compress(grids, nested.tolist()))
    rows = np.concatenate(picked).tolist()
    cells = _join_rows(rows)
    if cells is None:
        return None

    heights = np.zeros(len(grids), np.int64)
    heights[nested] = np.fromiter(map(len, picked), np.int64, len(picked))
    first_row = offsets(heights)
    first_cell = offsets(np.fromiter(map(len, rows), np.int64))
    sizes = np.diff(first_cell[first_row])
    errors = {}
    for index in np.flatnonzero(misshapen(sizes, first_row, first_cell)).tolist():
        try:
            as_array(grids[index], json_text=True)
            return None  # It is a good grid in another form.
        except DungeonError as error:
            errors[index] = error
    batch = Batch(heights, sizes // np.maximum(heights, 1), cells)
    return batch.without(errors, sizes) if errors else batch


def _join_rows(rows: list[Any]) -> Cells | None:
    """The cells end to end, if the rows are plain 1-D arrays of one type of number."""
    if set(map(type, rows)) != {np.ndarray} or rows[0].dtype.kind not in NUMERIC:
        return None
    try:
        cells: Cells = np.concatenate(rows, dtype=rows[0].dtype, casting="no")
    except (TypeError, ValueError):  # They differ in type or in dimensions.
        return None
    return cells if cells.ndim == 1 else None


def _one_by_one(grids: Iterable[object]) -> Iterator[Batch]:
    # Any other source, even one that has a length, may fill the same array again for its next grid.
    copy = not isinstance(grids, list | tuple)
    # These batches are copies at the cells' own width, so they are kept smaller than a stack.
    arrays: list[Cells] = []
    errors: dict[int, DungeonError] = {}
    size = 0
    for grid in iterate(grids):
        error = None
        try:
            array = as_array(grid, json_text=True)
        except DungeonError as caught:
            array = _NO_CELLS
            error = caught
        if arrays and size + array.size + SHAPE_BYTES > MESSAGE_ROOM:
            yield _join(arrays, errors)
            arrays = []
            errors = {}
            size = 0
        if error:
            errors[len(arrays)] = error
        arrays.append(array.copy() if copy else array)
        size += array.size + SHAPE_BYTES
    if arrays:
        yield _join(arrays, errors)


def _join(arrays: list[Cells], errors: dict[int, DungeonError]) -> Batch:
    rows = np.array([len(array) for array in arrays])
    cols = np.array([array.shape[1] for array in arrays])
    # NumPy's common type for any mix of arrays holds each 32-bit integer in them exactly.
    cells = np.concatenate(arrays, axis=None) if len(arrays) > 1 else arrays[0]
    return Batch(rows, cols, cells, errors)
