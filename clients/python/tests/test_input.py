"""Every form of input gives the same answers, and no value is changed on the way."""

import pickle
from decimal import Decimal
from fractions import Fraction

import grpc
import numpy as np
import pyarrow as pa
import pytest
from support import DUNGEON, assert_solved, failure, least_health, random_grids

from dungeon_client import _arrow, _input

INTEGERS = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", ">i2", ">i4", ">i8"]


def lists_of(cell, outer=pa.list_, inner=pa.list_):
    return outer(inner(cell))


@pytest.fixture
def no_work_for_each_grid(monkeypatch):
    for module in _arrow, _input:
        monkeypatch.setattr(module, "as_array", lambda _: pytest.fail("a grid was read alone"))


def test_one_grid(client):
    one = client.solve(DUNGEON, route=True, table=True)
    assert (one.min_health, one.moves, one.health) == (7, "RRDD", [5, 2, 5, 6, 1])
    assert one.table.tolist() == [[7, 5, 2], [6, 11, 5], [1, 1, 6]]
    bare = client.solve(DUNGEON)
    assert (bare.min_health, bare.moves, bare.health, bare.table) == (7, None, None, None)


@pytest.mark.parametrize(
    "grid",
    [
        tuple(map(tuple, DUNGEON)),
        [np.array(row) for row in DUNGEON],
        [list(np.array(row, np.int8)) for row in DUNGEON],
        [[Decimal(cell) for cell in row] for row in DUNGEON],
        np.array(DUNGEON, object),
        np.array(DUNGEON, np.float16),
        np.ma.masked_array(DUNGEON),
        pa.array(DUNGEON),
        pa.scalar(DUNGEON),
    ],
)
def test_forms_of_one_grid(client, grid):
    assert client.solve(grid).min_health == 7
    assert client.solve_many([grid, [[-1]]]).min_health.tolist() == [7, 2]


@pytest.mark.parametrize("dtype", INTEGERS)
def test_arrays_of_any_type_and_order(client, dtype, no_work_for_each_grid):
    low, high = max(np.iinfo(dtype).min, -(2**31)), min(np.iinfo(dtype).max, 2**31 - 1)
    stack = np.random.default_rng(1).choice([low, low + 1, 0, high], (6, 3, 4)).astype(dtype)
    for view in stack, np.asfortranarray(stack), stack[::-1, ::2, ::-1], stack.transpose(2, 0, 1):
        many = client.solve_many(view, route=True)
        assert_solved(view.tolist(), many.min_health, many.moves)
        assert client.solve(view[0]).min_health == many.min_health[0]


@pytest.mark.parametrize("edge", [2**7, 2**15, 2**31 - 1])
def test_cells_at_the_edge_of_a_type(client, edge):
    for cell in edge - 1, edge, -edge, -edge - 1:
        grid = [[cell, -1]]
        assert client.solve(grid).min_health == least_health(grid)
        assert_solved([grid, [[0]]], client.solve_many([grid, [[0]]]).min_health)


def test_a_list_of_arrays_of_mixed_types(client):
    grids = [[[-(2**24) - 1]], [[200, 1]], [[-3], [-4]], [[2**31 - 1]]]
    arrays = [np.array(*pair) for pair in zip(grids, ["i4", "u1", "f4", "u8"], strict=True)]
    assert_solved(grids, client.solve_many(arrays).min_health)


def test_a_source_may_reuse_its_array(client):
    def grids():
        room = np.zeros((1, 1), np.int8)
        for n in range(100):
            room[:] = -n
            yield room

    class Loader:
        def __len__(self):
            return 100

        def __iter__(self):
            return grids()

    for source in grids, Loader:
        assert client.solve_many(source()).min_health.tolist() == list(range(1, 101))
        for ahead in None, 1000:
            results = client.stream(source(), ahead=ahead)
            assert [result.min_health for result in results] == list(range(1, 101))


@pytest.mark.parametrize("outer", [pa.list_, pa.large_list])
@pytest.mark.parametrize("inner", [pa.list_, pa.large_list])
@pytest.mark.parametrize("cell", [pa.int8(), pa.int64(), pa.float32()])
def test_arrow_columns(client, outer, inner, cell, no_work_for_each_grid):
    grids = random_grids(40)
    column = pa.array(grids, lists_of(cell, outer, inner))
    chunked = pa.chunked_array([column[:7], column[:0], column[7:8], column[8:]])
    for view in column, column[3:31], chunked, chunked[5:]:
        many = client.solve_many(view, route=True)
        assert_solved(view.to_pylist(), many.min_health, many.moves)


@pytest.mark.parametrize("rows, cols", [(2, 3), (2, -1), (-1, 3)])
def test_arrow_lists_of_fixed_size(client, rows, cols, no_work_for_each_grid):
    grids = np.random.default_rng(1).integers(-9, 9, (20, 2, 3)).tolist()
    column = pa.array(grids, pa.list_(pa.list_(pa.int16(), cols), rows))
    assert_solved(grids[5:17], client.solve_many(column[5:17]).min_health)


def test_arrow_lists_whose_children_are_slices(client):
    rows = pa.FixedSizeListArray.from_arrays(pa.array(range(0, -13, -1))[1:], 2)[1:]
    column = pa.ListArray.from_arrays([0, 1, 3, 5], rows)[1:]
    assert_solved(
        [[[-5, -6], [-7, -8]], [[-9, -10], [-11, -12]]], client.solve_many(column).min_health
    )


def test_cells_under_a_null_are_not_read(client):
    rows = pa.array([[-1], [-2], [-3]])
    column = pa.ListArray.from_arrays([0, 1, 2, 3], rows, mask=pa.array([False, True, False]))
    assert client.solve_many(column, errors="keep").min_health.tolist() == [2, None, 4]


@pytest.mark.parametrize(
    "nothing", [[], iter([]), np.ones((0, 2, 2)), pa.chunked_array([], lists_of(pa.int8()))]
)
def test_no_grids(client, nothing):
    many = client.solve_many(nothing, route=True)
    assert (many.min_health.dtype, many.moves, many.to_arrow().num_rows) == (np.int64, [], 0)


BAD_CELLS = [
    *(0.5, float("nan"), float("inf"), None, 2**31, -(2**31) - 1, 2**63, 2**64 + 1, 2.0**31),
    *(True, "7", 1j, Fraction(1, 3), Decimal("NaN"), [1], np.timedelta64(1, "ns")),
]


@pytest.mark.parametrize("cell", [*BAD_CELLS, pytest.param(10**5000, id="huge")], ids=repr)
def test_a_bad_cell_is_named(client, cell):
    grid = [[1, 2, 3], [4, 5, cell]]
    error = failure(client.solve_many, [DUNGEON, grid, None])
    assert (error.code, error.reason) == (grpc.StatusCode.INVALID_ARGUMENT, "BAD_CELL")
    assert error.metadata.items() >= {"grid": "2", "row": "2", "column": "3"}.items()
    assert str(error).startswith("BAD_CELL: grid 2: row 2, column 3 is ")
    assert failure(client.solve, grid).message == error.message


@pytest.mark.parametrize(
    "dtype, cell",
    [("u4", 2**31), ("u8", 2**64 - 1), ("i8", -(2**63)), ("f4", 2**31), ("f2", 0.5), ("g", 1e-30)],
)
def test_a_bad_cell_of_an_array_is_named(client, dtype, cell):
    stack = np.ones((3, 2, 2), dtype, order="F")
    stack[1, 1, 0] = cell
    many = client.solve_many(stack, errors="keep")
    assert many.min_health.tolist() == [1, None, 1]
    assert many.errors[1].message.startswith(f"row 2, column 1 is {stack[1, 1, 0]!s};")


def test_masks_booleans_and_text_are_not_numbers(client):
    masked = np.ma.masked_equal([[[1, 2]], [[3, 4]]], 4)
    assert "grid 2: row 1, column 2 is null" in str(failure(client.solve_many, masked))
    for grids in np.ones((2, 1, 1), bool), np.array([[["1"]]]), pa.array([[[True]]]):
        assert failure(client.solve_many, grids).reason == "BAD_CELL"


@pytest.mark.parametrize("grid", [5, "[[1]]", [1, 2], [b"12"], [{1, 2}], {0: [1]}, np.ones(3)])
def test_what_is_not_a_grid(client, grid):
    assert failure(client.solve, grid).reason == "MALFORMED_INPUT"


def test_mistaken_arguments(client):
    for table in pa.table({"grid": [DUNGEON]}), {"grid": [DUNGEON]}, "levels.parquet":
        with pytest.raises(TypeError, match="one column of a table"):
            client.solve_many(table)
    with pytest.raises(ValueError, match="expected 'raise' or 'keep'"):
        client.solve_many([], errors="ignore")
    assert "grid 1: row 1 is -2; expected a list" in str(failure(client.solve_many, DUNGEON))


BAD_GRIDS = [
    (None, "EMPTY_GRID", "the grid is null"),
    ([], "EMPTY_GRID", "the grid has no cells"),
    ([[], []], "EMPTY_GRID", "the grid has no cells"),
    ([[], [1]], "RAGGED_GRID", "row 2 has 1 cell; expected 0"),
    ([[1, 2], [3], [4, 5, 6]], "RAGGED_GRID", "row 2 has 1 cell; expected 2"),
    ([[1], None], "RAGGED_GRID", "row 2 is null"),
    ([[1, 2], [3, None]], "BAD_CELL", "row 2, column 2 is null"),
    ([[1, 2**62 + 1]], "BAD_CELL", f"row 1, column 2 is {2**62 + 1}"),
]


@pytest.mark.parametrize("seed", range(20))
def test_bad_grids_fail_alone_wherever_they_are(client, seed):
    rng = np.random.default_rng(seed)
    grids = random_grids(rng.integers(1, 30), bound=rng.choice([9, 999, 2**31]), seed=seed)
    bad = {
        n: BAD_GRIDS[rng.integers(len(BAD_GRIDS))] for n in range(len(grids)) if rng.random() < 0.4
    }
    grids = [bad[n][0] if n in bad else grid for n, grid in enumerate(grids)]
    for form in grids, pa.array([None, *grids], lists_of(pa.int64()))[1:]:
        many = client.solve_many(form, route=True, errors="keep")
        rows = many.to_arrow().to_pylist()
        assert [row["min_health"] for row in rows] == many.min_health.tolist()
        assert [row["moves"] for row in rows] == many.moves
        assert list(many.errors) == list(bad)
        for n, row in enumerate(rows):
            if n in bad:
                assert (row["min_health"], row["moves"], row["error_reason"]) == (
                    None,
                    None,
                    bad[n][1],
                )
                assert row["error"].startswith(bad[n][2])
            else:
                assert (row["error_reason"], row["error"]) == (None, None)
                assert_solved([grids[n]], [row["min_health"]], [row["moves"]])
        if bad:
            assert failure(client.solve_many, form).metadata["grid"] == str(min(bad) + 1)


@pytest.mark.parametrize("grid, reason, _", BAD_GRIDS)
def test_a_column_of_bad_grids_alone(client, grid, reason, _):
    for count in 1, 2:
        many = client.solve_many(pa.array([grid] * count, lists_of(pa.int64())), errors="keep")
        assert [error.reason for error in many.errors.values()] == [reason] * count


def test_a_failed_grid_never_reads_as_beatable(client):
    health = client.solve_many([DUNGEON, None], errors="keep").min_health
    assert health.filled().tolist() == np.asarray(health).tolist() == [7, 2**63 - 1]


def test_an_error_can_cross_processes(client):
    error = pickle.loads(pickle.dumps(failure(client.solve_many, [[[1, 2], [3]]])))
    assert (error.code, error.reason) == (grpc.StatusCode.INVALID_ARGUMENT, "RAGGED_GRID")
    assert error.metadata == {"grid": "1", "row": "2", "found": "1", "expected": "2"}


@pytest.mark.parametrize("permutation", [None, [0, 1], [1, 0]])
def test_arrow_tensors(client, permutation):
    stack = np.random.default_rng(1).integers(-9, 9, (6, 2, 3))
    storage = pa.array([*stack.reshape(6, -1).tolist(), None, [None] * 6], pa.list_(pa.int8(), 6))
    kind = pa.fixed_shape_tensor(pa.int8(), (2, 3), permutation=permutation)
    tensors = pa.ExtensionArray.from_storage(kind, storage)
    grids = [grid.transpose(permutation or [0, 1]).tolist() for grid in stack[1:]]
    column = pa.chunked_array([tensors[1:3], tensors[:0], tensors[3:]])
    for solve in client.solve_many, client.stream:
        *good, null, holed = solve(column, route=True, errors="keep")
        assert_solved(grids, [r.min_health for r in good], [r.moves for r in good])
        assert (null.error.reason, holed.error.reason) == ("EMPTY_GRID", "BAD_CELL")


def test_memoryviews(client):
    stack = np.array([DUNGEON] * 2, np.int16)
    assert client.solve(stack[0].data).min_health == 7
    assert client.solve(memoryview(stack[0].tobytes()).cast("h", (3, 3))).min_health == 7
    for grids in stack.data, [stack[0].data, stack[1].T.data]:
        for solve in client.solve_many, client.stream:
            assert [result.min_health for result in solve(grids)] == [7, 7]


@pytest.mark.parametrize(
    "text, outcome",
    [
        (" [[-6.0, 1e1]]\n", 7),
        (b"[[-6]]", 7),
        *((f"[[{cell}]]", "BAD_CELL") for cell in ("1.00000000000000000001", "1e999999999", "NaN")),
        *((text, "MALFORMED_INPUT") for text in ("", "[[1]] x", '"[[1]]"', b"\xff", "[" * 10**5)),
    ],
    ids=lambda value: str(value)[:20],
)
def test_json_text(client, text, outcome):
    for column in [text], pa.array([text]), pa.array([text]).dictionary_encode():
        (result,) = client.solve_many(column, errors="keep")
        assert (result.min_health or result.error.reason) == outcome


@pytest.mark.parametrize("grids", [None, 7, np.ones(())])
def test_what_holds_no_grids_is_named_by_its_type(client, grids):
    for error in failure(client.solve_many, grids), failure(list, client.stream(grids)):
        assert f"of type {type(grids).__name__}," in error.message


class Unreadable:
    def __array__(self, *_, **__):
        raise NotImplementedError


@pytest.mark.parametrize(
    "grid, name",
    [
        (Unreadable(), "Unreadable"),
        (memoryview(b"12"), "memoryview"),
        (np.ones((), int), "ndarray"),
        ({"rows": 1}, "dict"),
        (pa.scalar({"a": 1}), "struct<a: int64>"),
        (pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((1, 2)))[0], "fixed_shape_tensor"),
    ],
)
def test_what_cannot_be_read_is_named_by_its_type(client, grid, name):
    for error in failure(client.solve, grid), failure(client.solve_many, [grid]):
        assert error.reason == "MALFORMED_INPUT" and name in error.message
