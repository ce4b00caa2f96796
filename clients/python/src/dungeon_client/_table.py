"""Gives a table back with its answers. No library is imported unless the table came from it."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from ._caller import Caller
from ._errors import invalid
from ._many import progress_bar, solve_many
from ._results import Solutions

AddAnswers: TypeAlias = Callable[[Any, Solutions], Any]


@dataclass
class TableJob:
    caller: Caller
    column: str
    route: bool
    keep: bool
    progress: bool

    @property
    def added(self) -> list[str]:
        """The names of the new columns."""
        return ["min_health", *self.added_texts]

    @property
    def added_texts(self) -> list[str]:
        names = []
        if self.route:
            names.append("moves")
        if self.keep:
            names += ["error_reason", "error"]
        return names

    def run(self, table: Any) -> Any:
        if _is(table, "pandas", "DataFrame"):
            return self._whole(table, list(table.columns), self._add_to_pandas)
        if _is(table, "polars", "DataFrame"):
            return self._whole(table, table.columns, self._add_to_polars)
        if _is(table, "pyarrow", "Table") or _is(table, "pyarrow", "RecordBatch"):
            return self._whole(table, table.schema.names, self._add_to_arrow)
        if _is(table, "polars", "LazyFrame"):
            return self._lazy_polars(table)
        return self._arrow_stream(table)

    def _whole(self, table: Any, names: Sequence[object], add: AddAnswers) -> Any:
        self._check(names)
        with self._solving(self.caller, add, len(table)) as solve_part:
            return solve_part(table)

    def _lazy_polars(self, frame: Any) -> Any:
        import polars as pl

        from . import _lazy_polars

        _lazy_polars.check_version()
        given = frame.collect_schema()
        self._check(given.names())
        schema = {**given, "min_health": pl.Int64, **dict.fromkeys(self.added_texts, pl.String)}
        solving = partial(self._solving, add=self._add_to_polars)
        return _lazy_polars.solved_frame(frame, schema, self.caller.renew, solving)

    def _arrow_stream(self, table: Any) -> Any:
        refusal = invalid(
            "MALFORMED_INPUT",
            f"the table is of type {type(table).__name__}; expected a pandas or Polars frame, or "
            "an Arrow table or stream. solve_many takes a column or a list of grids",
        )
        if not hasattr(type(table), "__arrow_c_stream__"):
            raise refusal
        import pyarrow as pa

        try:
            is_reader = isinstance(table, pa.RecordBatchReader)
            reader = table if is_reader else pa.RecordBatchReader.from_stream(table)
        except pa.ArrowInvalid as cause:  # A lone column is a stream too.
            raise refusal from cause
        self._check(reader.schema.names)
        schema = reader.schema.append(pa.field("min_health", pa.int64()))
        for name in self.added_texts:
            schema = schema.append(pa.field(name, pa.string()))

        def batches() -> Iterator[Any]:
            with self._solving(self.caller.renew(), self._add_to_arrow) as solve_part:
                for batch in reader:
                    yield solve_part(batch)

        return pa.RecordBatchReader.from_batches(schema, batches())

    def _check(self, names: Sequence[object]) -> None:
        try:
            count = Counter(names)[self.column]  # `names.count` would fail on pandas' NA.
        except TypeError:
            kind = type(self.column).__name__
            raise TypeError(f"column is of type {kind}; expected the name of a column") from None
        if count != 1:
            found = f"{count or 'no'} columns named {self.column!r}"
            raise ValueError(f"the table has {found}; its columns are {names}")
        # In pandas a name may be a tuple, whose first part also selects the column.
        taken = {name[0] if isinstance(name, tuple) and name else name for name in names}
        if clashes := [name for name in self.added if name in taken]:
            raise ValueError(f"the table already has the columns {clashes}; drop or rename them")

    @contextmanager
    def _solving(
        self, caller: Caller, add: AddAnswers, total: int = 0
    ) -> Iterator[Callable[[Any], Any]]:
        """Gives a function that solves the parts of a table in turn, under one progress bar."""
        done = 0

        def solve_part(part: Any) -> Any:
            nonlocal done
            many = solve_many(caller, part[self.column], self.route, self.keep, advance, done)
            done += len(part)
            return add(part, many)

        with progress_bar(total, self.progress) as advance:
            yield solve_part

    def _add_to_pandas(self, frame: Any, many: Solutions) -> Any:
        import pandas as pd

        # These are arrays and not series, which pandas would align by their index.
        health: Any = np.asarray(many.min_health)
        if self.keep:
            health = pd.arrays.IntegerArray(health, np.ma.getmaskarray(many.min_health))
        columns = {"min_health": health}
        for name in self.added_texts:
            columns[name] = pd.array(_texts(many, name), "string")
        solved = frame.assign()  # A copy, which is shallow where pandas copies on write.
        lower_levels = [""] * (frame.columns.nlevels - 1)  # In a MultiIndex, a name is a tuple.
        for name, values in columns.items():
            solved[(name, *lower_levels) if lower_levels else name] = values
        return solved

    def _add_to_polars(self, frame: Any, many: Solutions) -> Any:
        import polars as pl

        health = pl.Series("min_health", np.asarray(many.min_health))
        texts = (pl.Series(name, _texts(many, name), pl.String) for name in self.added_texts)
        return frame.hstack([health.scatter(list(many.errors), None), *texts])

    def _add_to_arrow(self, table: Any, many: Solutions) -> Any:
        answers = many.to_arrow()
        for name in self.added:
            table = table.append_column(name, answers[name].combine_chunks())
        return table


def _is(table: object, module: str, name: str) -> bool:
    """`isinstance` for a class whose library may not have been imported."""
    return isinstance(table, getattr(sys.modules.get(module), name, ()))


def _texts(many: Solutions, name: str) -> list[str | None]:
    """The values of one of the added columns of text."""
    if name == "moves":
        return many.moves or []
    texts: list[str | None] = [None] * len(many)
    for index, error in many.errors.items():
        texts[index] = error.reason if name == "error_reason" else error.message
    return texts
