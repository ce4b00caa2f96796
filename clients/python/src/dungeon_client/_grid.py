"""Reads one grid, and narrows cells without ever changing a value."""

import itertools
import json
import numbers
import reprlib
import struct
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._errors import DungeonError, invalid

Cells: TypeAlias = NDArray[Any]

NUMERIC = "iuf"  # NumPy's kinds for signed, unsigned and floating point.
_PLAIN = list, tuple, np.ndarray
_NUMBERS = numbers.Real, Decimal
_WIRE_TYPES = [(np.dtype(f"<i{size}"), 1 << (8 * size - 1)) for size in (1, 2, 4)]
_BLOCK_CELLS = 1 << 17  # Few enough to stay in the cache between passes.
_SMALL_CELLS = 4096  # Quick to read, and too few to fill a socket.


def is_small(grid: Any) -> bool:
    """Whether the grid is known to be small without reading it."""
    if isinstance(grid, np.ndarray) and grid.dtype != object:
        return grid.size <= _SMALL_CELLS
    if not isinstance(grid, _PLAIN):
        return isinstance(grid, str | bytes) and len(grid) <= 4 * _SMALL_CELLS
    try:
        return len(grid) * len(grid[0]) <= _SMALL_CELLS
    except (TypeError, IndexError):  # It is no grid.
        return False


def is_pandas(value: object) -> bool:
    """Whether it is a pandas series or frame, without importing pandas."""
    return hasattr(value, "iloc")


def as_array(grid: object, json_text: bool = False) -> Cells:
    """The grid as a 2-D array of numbers, not copied if it is one. `check` judges their values.

    `json_text` is for one of many grids, since a column or a queue may hold each one as text.
    """
    try:
        return _read(grid, json_text)
    except (DungeonError, MemoryError, OSError):
        raise
    except Exception as cause:  # Another library's container may fail in any way.
        message = f"the grid, of type {_type_name(grid)}, cannot be read: {cause}"
        raise invalid("MALFORMED_INPUT", message) from cause


def narrow(cells: Cells) -> Cells | None:
    """The cells in the narrowest wire type that holds them, or None if `misfits` finds any."""
    if cells.dtype == np.int8 or not cells.size:
        return cells.astype(np.int8, order="C", copy=False)
    narrowed = np.empty(cells.shape, np.int8)
    for part in _blocks(cells):
        block = cells[part]
        dtype = _wire_type(block.min().item(), block.max().item())
        if dtype is None:
            return None
        if dtype == cells.dtype:  # They need the type that they have, and all fit it.
            return np.ascontiguousarray(cells)
        if dtype.itemsize > narrowed.itemsize:
            wider = np.empty(cells.shape, dtype)
            wider[: part.start] = narrowed[: part.start]
            narrowed = wider
        narrowed[part] = block
        if block.dtype.kind == "f" and (narrowed[part] != block).any():
            return None
    return narrowed


def pack(grid: Cells) -> Cells:
    """Narrows one grid, or raises the error for its first bad cell."""
    narrowed = narrow(grid)
    if narrowed is None:
        raise first_bad_cell(grid)
    return narrowed


def check(grid: Cells) -> None:
    """Raises what `pack` would, in little memory however large the grid is."""
    if not np.can_cast(grid.dtype, np.int32):
        for part in _blocks(grid):
            if narrow(grid[part]) is None:
                raise first_bad_cell(grid[part], part.start)


def misfits(cells: Cells) -> NDArray[np.bool_]:
    """Which cells are not 32-bit integers."""
    with np.errstate(invalid="ignore"):
        return np.asarray(cells.astype(np.int32) != cells)


def first_bad_cell(rows: Cells, top: int = 0) -> DungeonError:
    row, col = divmod(int(misfits(rows).argmax()), rows.shape[1])
    return _bad_cell(rows[row, col], top + row, col)


def _read(given: Any, json_text: bool) -> Cells:
    grid = given if type(given) is np.ndarray else _unwrap(given)
    if isinstance(grid, np.ndarray) and grid.ndim == 2 and grid.dtype.kind in NUMERIC:
        if not grid.size:
            raise _empty()
        return grid
    if json_text and isinstance(grid, str | bytes):
        grid = _parse_json(grid)
    if (usual := _from_integers(grid)) is not None:
        return usual

    rows = _rows(grid, given)
    if all(isinstance(row, np.ndarray) for row in rows):
        plain = all(row.ndim == 1 and row.dtype.kind in NUMERIC for row in rows)
    else:
        plain = set(map(type, itertools.chain.from_iterable(rows))) <= {int, float}
    # NumPy would also turn True into 1, and keeps an integer past 64 bits as an object.
    if plain and (cells := np.array(rows)).dtype.kind in NUMERIC:
        return cells
    return np.array(
        [[_integer(cell, r, c) for c, cell in enumerate(row)] for r, row in enumerate(rows)]
    )


def _from_integers(grid: Any) -> Cells | None:
    """The usual grid, which is lists of plain integers, packed more quickly than NumPy can."""
    if type(grid) is not list or set(map(type, grid)) != {list}:
        return None
    if int not in map(type, grid[0]) or len(set(map(len, grid))) > 1:
        return None
    cells = [*itertools.chain(*grid)]
    if set(map(type, cells)) == {int}:
        for code in "bhi":  # Integers of 8, 16 and 32 bits.
            try:
                packed = struct.pack(f"{len(cells)}{code}", *cells)
            except struct.error:  # A cell needs a wider type.
                continue
            return np.ndarray((len(grid), len(grid[0])), code, packed)
    return None


def _blocks(cells: Cells) -> Iterator[slice]:
    """Slices of the first axis, each of about `_BLOCK_CELLS` cells."""
    step = max(1, _BLOCK_CELLS * len(cells) // cells.size)
    return (slice(start, start + step) for start in range(0, len(cells), step))


def _wire_type(low: float, high: float) -> np.dtype[Any] | None:
    for dtype, bound in _WIRE_TYPES:
        if -bound <= low and high < bound:
            return dtype
    return None


def _unwrap(value: Any) -> Any:
    """A library's container as lists or as a plain array, with None for whatever is missing."""
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        return value.tolist()
    if hasattr(type(value), "as_py") and hasattr(value.type, "permutation") and value.is_valid:
        cells = np.array(value.value.as_py(), object).reshape(value.type.shape)  # Arrow's tensor.
        return cells.transpose(value.type.permutation or range(cells.ndim)).tolist()
    for method in "as_py", "to_pylist", "to_list":  # Arrow's scalar and array, and a Series.
        if hasattr(type(value), method):
            return getattr(value, method)()
    if hasattr(type(value), "iter_rows"):  # In an array, a Polars frame's True or date is a number.
        return list(value.iter_rows())
    if hasattr(value, "__array__") or type(value) is memoryview:
        return np.asarray(value)
    return value


def _parse_json(text: str | bytes) -> object:
    try:
        return json.loads(text, parse_float=Decimal)  # A float would round a fraction away.
    except ValueError as cause:
        message = f"the grid is the text {_show(text)}, which is not JSON: {cause}"
        raise invalid("MALFORMED_INPUT", message) from None


def _is_list(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, Sequence) and not isinstance(value, str | bytes | bytearray)


def _rows(grid: Any, given: object) -> list[Any]:
    """The grid's rows, which are of one length and not empty."""
    if not _is_list(grid):
        if (shown := _show(grid)) in ("null", "<NA>", "nan"):  # pandas has three nulls.
            raise invalid("EMPTY_GRID", "the grid is null")
        message = f"the grid is {shown}, of type {_type_name(given)}; expected a list of rows"
        raise invalid("MALFORMED_INPUT", message)
    rows = [_unwrap(row) for row in grid]
    for number, row in enumerate(rows, 1):
        if row is None:
            raise invalid("RAGGED_GRID", f"row {number} is null", row=number)
        if type(row) is not list and not _is_list(row):
            message = f"row {number} is {_show(row)}; expected a list of cells"
            if type(given) is not list:
                message += f" (the grid is of type {_type_name(given)})"
            raise invalid("MALFORMED_INPUT", message, row=number)
        found, expected = len(row), len(rows[0])
        if found != expected:
            cells = "1 cell" if found == 1 else f"{found} cells"
            message = f"row {number} has {cells}; expected {expected}, as in row 1"
            raise invalid("RAGGED_GRID", message, row=number, found=found, expected=expected)
    if not rows or not len(rows[0]):
        raise _empty()
    return rows


def _integer(cell: Any, row: int, col: int) -> int:
    if issubclass(type(cell), _NUMBERS) and not isinstance(cell, bool | np.timedelta64):
        try:
            # The range comes first, since 1e999999999 in JSON would take hours to expand.
            if abs(float(cell)) <= 2**31:
                whole = int(cell)
                if whole == cell and whole < 2**31:
                    return whole
        except (ValueError, OverflowError):  # It is a signalling NaN, or too large for a float.
            pass
    raise _bad_cell(cell, row, col)


def _bad_cell(cell: object, row: int, col: int) -> DungeonError:
    found = _show(cell)
    message = f"row {row + 1}, column {col + 1} is {found}; expected a 32-bit integer"
    return invalid("BAD_CELL", message, row=row + 1, column=col + 1, found=found)


def _empty() -> DungeonError:
    return invalid("EMPTY_GRID", "the grid has no cells; expected at least one row and one column")


def _type_name(value: Any) -> str:
    return str(value.type) if hasattr(type(value), "as_py") else type(value).__name__


def _show(value: object) -> str:
    if isinstance(value, np.ndarray | np.str_):
        value = value.tolist()
    if isinstance(value, int) and value.bit_length() > 128:  # Python may refuse to print it.
        return f"an integer of {value.bit_length()} bits"
    if isinstance(value, np.generic | Decimal):
        return str(value)[:80]
    return "null" if value is None else reprlib.repr(value)
