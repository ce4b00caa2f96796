"""Reads an Arrow column of grids from its offsets and its buffer of cells."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ._batch import Batch, Counts, misshapen, owners, split
from ._errors import DungeonError
from ._grid import Cells, as_array, is_pandas
from ._wire import SHAPE_BYTES, STACK_ROOM

_LISTS = pa.ListType | pa.LargeListType | pa.FixedSizeListType


def as_column(grids: Any) -> pa.ChunkedArray:
    """Whatever Arrow can export, as a column in which 2-D tensors have become lists of rows."""
    if isinstance(grids, pa.ChunkedArray):
        column = grids
    elif is_pandas(grids) or hasattr(grids, "__arrow_c_array__"):
        array = pa.array(grids)  # pandas may give several chunks.
        column = array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
    else:
        column = pa.chunked_array(grids)
    if column.num_chunks and _is_row_major_matrix(column.type):
        return pa.chunked_array([_tensors_as_lists(chunk) for chunk in column.chunks])
    return column


def holds_numbers(column: pa.ChunkedArray) -> bool:
    """Whether it is made of lists of lists of numbers, as `batches` requires."""
    grid = column.type
    if not (isinstance(grid, _LISTS) and isinstance(grid.value_type, _LISTS)):
        return False
    cell = grid.value_type.value_type
    return pa.types.is_integer(cell) or cell in (pa.float32(), pa.float64())


def batches(column: pa.ChunkedArray) -> Iterator[Batch]:
    # Small chunks are joined, since each would otherwise cost a call.
    chunks = [chunk for chunk in column.chunks if len(chunk)]
    chunk_bytes = np.array([chunk.nbytes for chunk in chunks], np.int64)
    for run in split((chunk_bytes, STACK_ROOM)):
        grids = pa.concat_arrays(chunks[run]) if len(chunks[run]) > 1 else chunks[run.start]
        sizes = np.diff(_offsets(grids.values, _offsets(grids)))
        for part in split((sizes + np.int64(SHAPE_BYTES), STACK_ROOM)):
            yield _batch(grids[part])


def _is_row_major_matrix(kind: pa.DataType) -> bool:
    """Any other tensor is read one grid at a time."""
    if not isinstance(kind, pa.FixedShapeTensorType):
        return False
    return len(kind.shape) == 2 and all(kind.shape) and kind.permutation != [1, 0]


def _tensors_as_lists(tensors: pa.Array) -> pa.Array:
    height, width = tensors.type.shape
    _, cells = _children(tensors.storage)
    rows = pa.FixedSizeListArray.from_arrays(cells, width)
    return pa.FixedSizeListArray.from_arrays(rows, height, mask=tensors.is_null())


def _batch(grids: pa.Array) -> Batch:
    first_row, rows = _children(grids)
    first_cell = _offsets(rows)  # These are many, so they are not made to count from 0.
    cells = rows.values[int(first_cell[0]) : int(first_cell[-1])]
    starts = first_cell.take(first_row).astype(np.int64) - first_cell[0]
    heights = np.diff(first_row)
    sizes = np.diff(starts)

    bad = misshapen(sizes, first_row, first_cell)
    if grids.null_count:
        bad |= _nulls(grids)
    if rows.null_count:
        bad[owners(first_row, _nulls(rows))] = True
    if cells.null_count:
        bad[owners(starts, _nulls(cells))] = True
        cells = cells.fill_null(0)

    batch = Batch(heights, sizes // np.maximum(heights, 1), cells.to_numpy())
    if not bad.any():
        return batch
    errors = {index: _explain(grids[index]) for index in np.flatnonzero(bad).tolist()}
    return batch.without(errors, sizes)


def _offsets(lists: pa.Array, picks: Counts | None = None) -> Cells:
    """Where each list, or each of `picks`, starts in `lists.values`, which ignores slicing."""
    if isinstance(lists.type, pa.FixedSizeListType):
        indices = np.arange(len(lists) + 1) if picks is None else picks.astype(np.int64)
        return np.asarray((indices + lists.offset) * lists.type.list_size)
    if not len(lists):  # Its buffer of offsets may be missing.
        return np.zeros(1 if picks is None else len(picks), np.int64)
    starts: Cells = lists.offsets.to_numpy()
    return starts if picks is None else starts.take(picks)


def _children(lists: pa.Array) -> tuple[Counts, pa.Array]:
    """The offsets from 0 and what they point into, with anything that lies under a null."""
    starts = _offsets(lists).astype(np.int64)
    return starts - starts[0], lists.values[int(starts[0]) : int(starts[-1])]


def _nulls(array: pa.Array) -> NDArray[np.bool_]:
    return np.asarray(array.is_null())


def _explain(grid: pa.Scalar) -> DungeonError:
    """The error of a grid that is known to be bad, worded as for any other input."""
    try:
        as_array(grid)
    except DungeonError as error:
        return error
    raise AssertionError("a grid that is empty, ragged or has a null was accepted")
