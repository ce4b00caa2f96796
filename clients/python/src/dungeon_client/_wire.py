"""The service's messages."""

from importlib import resources
from types import SimpleNamespace
from typing import Any

import grpc
import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from google.rpc import error_details_pb2, status_pb2

from ._batch import Counts
from ._errors import DungeonError, failed
from ._grid import Cells
from ._results import Solution

HEADER_BYTES = 64  # The most that a request or an item needs besides its cells and shapes.
SHAPE_BYTES = 10  # The most that one grid's height and width need in a stack.
MESSAGE_BYTES = 1 << 20
MESSAGE_ROOM = MESSAGE_BYTES - HEADER_BYTES
# Each stack is a call, which costs as much as sending 1 MiB. Larger stacks leave the cache.
STACK_BYTES = 4 << 20
STACK_ROOM = STACK_BYTES - HEADER_BYTES


def _load_messages() -> SimpleNamespace:
    # The default pool holds one file of each name, and the user may have generated their own.
    pool = descriptor_pool.DescriptorPool()
    schema = resources.files(__package__).joinpath("schema.binpb").read_bytes()
    (file,) = descriptor_pb2.FileDescriptorSet.FromString(schema).file
    messages = pool.AddSerializedFile(file.SerializeToString()).message_types_by_name
    return SimpleNamespace(**{k: message_factory.GetMessageClass(v) for k, v in messages.items()})


pb = _load_messages()
_CODES = {code.value[0]: code for code in grpc.StatusCode}


def room(limits: Any, message_bytes: int = MESSAGE_BYTES) -> int:
    """The bytes of cells and shapes to put in one message."""
    return int(min(message_bytes, limits.max_message_bytes)) - HEADER_BYTES


def solve_request(grid: Cells, route: bool, table: bool) -> bytes:
    return bytes(_fill(pb.SolveRequest(), grid, route, table).SerializeToString())


def batch_request(grids: list[Cells], route: bool, table: bool) -> bytes:
    request = pb.SolveBatchRequest()
    for grid in grids:
        _fill(request.items.add(), grid, route, table)
    return bytes(request.SerializeToString())


def stack_request(rows: Counts, cols: Counts, cells: Cells, route: bool) -> bytes:
    request = pb.SolveStackRequest(count=len(rows), with_route=route)
    if (rows == rows[0]).all() and (cols == cols[0]).all():
        _describe(request.grids, cells, rows[0], cols[0])
        sides = b""
    else:
        _describe(request.grids, cells, 0, 0)
        sides = _encode_sides("rows", rows) + _encode_sides("cols", cols)
    return _with_cells(request.SerializeToString() + sides, request.GRIDS_FIELD_NUMBER, cells)


def band_request(band: Cells, top: int, total_rows: int, route: bool) -> bytes:
    request = pb.SolveLargeRequest(total_rows=total_rows, first_row=top, with_route=route)
    _describe(request.band, band, *band.shape)
    return _with_cells(request.SerializeToString(), request.BAND_FIELD_NUMBER, band)


def read_solution(message: Any) -> Solution:
    if message.min_health < 1:
        raise bad_reply("a result with no answer")
    moves = health = table = None
    if message.HasField("route"):
        moves = message.route.moves
        health = list(message.route.health)
    if message.HasField("table"):
        table = np.array(message.table.needs, np.int64).reshape(message.table.rows, -1)
    return Solution(message.min_health, moves, health, table)


def read_results(results: list[Any], most: int) -> list[Solution | DungeonError]:
    if not 0 < len(results) <= most or any(r.index != n for n, r in enumerate(results)):
        raise bad_reply("results that do not match their batch")
    return [
        _read_item_error(result.error)
        if result.HasField("error")
        else read_solution(result.solution)
        for result in results
    ]


def read_status(code: grpc.StatusCode, message: str, details: bytes) -> DungeonError:
    """The error for a call's status, with the reason from its details if the service gave one."""
    info = error_details_pb2.ErrorInfo()
    try:
        for detail in status_pb2.Status.FromString(details).details:
            if detail.Unpack(info) and info.domain == "dungeon.v1":
                return DungeonError(code, info.reason, message, info.metadata)
    except DecodeError:  # A proxy's details may be anything.
        pass
    return failed(code, message)


def bad_reply(what: str) -> DungeonError:
    return DungeonError(grpc.StatusCode.INTERNAL, "MALFORMED_MESSAGE", f"the server sent {what}")


def _read_item_error(message: Any) -> DungeonError:
    code = _CODES.get(message.code, grpc.StatusCode.UNKNOWN)
    return DungeonError(code, message.reason, message.message, message.metadata)


def _describe(packed: Any, cells: Cells, rows: int, cols: int) -> None:
    packed.rows, packed.cols = rows, cols
    packed.cell_type = cells.itemsize.bit_length()  # 1, 2 and 4 bytes are the types 1, 2 and 3.


def _encode_sides(field: str, sides: Counts) -> bytes:
    """A SolveStackRequest that has only this list. Protobuf merges messages that are joined."""
    if sides.max() < 0x80:  # Each is its own varint, so no Python integer need be made.
        number = pb.SolveStackRequest.DESCRIPTOR.fields_by_name[field].number
        return _prefix(number, len(sides)) + sides.astype(np.uint8).tobytes()
    return bytes(pb.SolveStackRequest(**{field: sides.tolist()}).SerializeToString())


def _fill(item: Any, grid: Cells, route: bool, table: bool) -> Any:
    item.with_route, item.with_table = route, table
    packed = item.grid.packed
    _describe(packed, grid, *grid.shape)
    packed.cells = grid.tobytes()
    return item


def _with_cells(request: bytes, field: int, cells: Cells) -> bytes:
    """Adds the cells to the PackedGrid in this field of an encoded request.

    They follow as a message of their own, which copies them once where protobuf would four times.
    """
    inner = _prefix(pb.PackedGrid.CELLS_FIELD_NUMBER, cells.nbytes)
    outer = _prefix(field, len(inner) + cells.nbytes)
    return b"".join((request, outer, inner, cells.data))


def _prefix(number: int, length: int) -> bytes:
    """The tag of a length-delimited field, and its length as a varint."""
    prefix = bytearray([number << 3 | 2])
    while length > 0x7F:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    prefix.append(length)
    return bytes(prefix)
