"""Checks settings when they are given, since gRPC reports most mistakes as broken connections."""

import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, Literal, TypeAlias, TypedDict

Metadata: TypeAlias = Mapping[str, str | bytes] | Sequence[tuple[str, str | bytes]]
Headers: TypeAlias = tuple[tuple[str, str | bytes], ...]
Errors: TypeAlias = Literal["raise", "keep"]

# HTTP/2 forbids the first five (RFC 9113, section 8.2.2), and the last would end the call.
_RESERVED_HEADER = "connection|keep-alive|proxy-connection|transfer-encoding|upgrade|grpc-status"


class Settings(TypedDict, total=False):
    """The client's settings that apply to a local server."""

    metadata: Metadata
    timeout: float | None
    retry_for: float
    stall_timeout: float
    concurrency: int
    options: Mapping[str, str | int]


def check_number(name: str, value: object, expected: str, least: float) -> None:
    if not (isinstance(value, Real) and float(value) >= least):
        raise ValueError(f"{name} is {value!r}; expected {expected}")


def keeps(errors: Errors) -> bool:
    if errors not in ("raise", "keep"):
        raise ValueError(f"errors is {errors!r}; expected 'raise' or 'keep'")
    return errors == "keep"


def headers(metadata: Metadata) -> Headers:
    items = metadata.items() if isinstance(metadata, Mapping) else metadata
    if not isinstance(items, Iterable):
        raise TypeError(f"metadata is {metadata!r}; expected a dictionary of headers")
    return tuple(map(_header, items))


def _header(pair: Any) -> tuple[str, str | bytes]:
    match pair:
        case str(name), value:
            name = name.lower()
        case _:  # It is not shown, since it may hold a secret.
            raise ValueError("a header in metadata is not a pair of a name and a value")
    if not re.fullmatch(r"[a-z0-9_.-]+", name):
        raise ValueError(f"a header is named {name!r}; expected letters, digits, -, _ or .")
    if re.fullmatch(_RESERVED_HEADER, name):
        raise ValueError(
            f"the header {name} belongs to the protocol, and cannot be sent as metadata"
        )
    if name.endswith("-bin"):
        if not isinstance(value, bytes):
            raise ValueError(f"the header {name} must be bytes, since its name ends with -bin")
    elif not _is_printable_ascii(value):
        raise ValueError(f"the header {name} must be printable ASCII text, with no line break")
    return name, value


def _is_printable_ascii(value: object) -> bool:
    text = value.decode("latin-1") if isinstance(value, bytes) else value
    return isinstance(text, str) and text.isascii() and text.isprintable()
