"""Reads a table, scores it and writes it, a batch at a time."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...ops.errors import InputError, quote, unknown
from .formats import JSON_LINES, format_of, read_table, write_table
from .scorers import Scorer
from .table import Batch, Scored, Source, Table


def check_paths(source: Path, target: Path, has_text: bool) -> None:
    """What can be refused before a model is loaded."""
    if format_of(source).is_delimited and not has_text:
        raise InputError(
            f"{source}: CSV and TSV hold only text, so name its column with --text; "
            "for lists of numbers use Parquet, Arrow or JSON Lines"
        )
    format_of(target)
    if target.is_dir():
        raise InputError(f"cannot write {target}: it is a folder")
    if source.exists() and target.exists() and target.samefile(source):
        raise InputError(f"the output {target} is the input; choose another path")


def score_table(
    scorer: Scorer,
    source: Path,
    target: Path,
    columns: Mapping[str, str],
    encoding: str = "utf-8",
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> int:
    """Gives the number of rows. `columns` has those not called as their input or output is."""
    for name in columns:
        if name not in (known := [*scorer.inputs, *scorer.outputs.names]):
            raise InputError(unknown("input or output", name, known), "--column")
    needed = [columns.get(name, name) for name in scorer.inputs]
    keeps_lines = format_of(target) is JSON_LINES
    table = read_table(Source(source, needed, encoding, keeps_lines))

    def scored() -> Iterator[Scored]:
        progress(0, table.length)
        for batch in table.batches:
            try:
                for each in _score(scorer, positions, batch):
                    yield each
                    progress(each.batch.first + len(each.batch) - 1, table.length)
            except InputError as error:
                raise InputError(f"{source}: {error.message}") from None

    try:
        positions = _positions(table, scorer, columns)
        # A column of the wrong type is no row's fault.
        _inputs(scorer, positions, pa.Table.from_batches([], table.schema))
        schema = _with_outputs(table, scorer.outputs, columns)
    except InputError as error:
        raise InputError(f"{source}: {error.message}") from None
    write_table(target, schema, scored())
    return table.length


def _positions(table: Table, scorer: Scorer, columns: Mapping[str, str]) -> dict[str, int]:
    positions = {}
    for name in scorer.inputs:
        if (position := table.position(column := columns.get(name, name))) is not None:
            positions[name] = position
        elif name in columns or name not in scorer.optional:
            advice = f" ({scorer.advice})" * (name not in columns)
            raise InputError(unknown("column", column, table.names) + advice)
    return positions


def _with_outputs(table: Table, outputs: pa.Schema, columns: Mapping[str, str]) -> pa.Schema:
    schema, taken = table.schema, {*table.names}
    for field in outputs:
        if (column := columns.get(field.name, field.name)) in taken:
            raise InputError(
                f"there is already a column {quote(column)}; give the output another name with "
                f"--column {field.name}=NAME"
            )
        schema = schema.append(field.with_name(column))
        taken.add(column)
    return schema


def _inputs(scorer: Scorer, positions: Mapping[str, int], columns: pa.Table) -> dict[str, Any]:
    inputs = {}
    for name, position in positions.items():
        try:
            inputs[name] = scorer.take(name, columns.column(position))
        except InputError as error:
            column = quote(columns.field(position).name)
            raise InputError(f"the column {column} {error.message}") from None
    return inputs


def _score(scorer: Scorer, positions: Mapping[str, int], batch: Batch) -> Iterator[Scored]:
    """A batch that fails is halved until the first row at fault is alone, or no part fails."""
    rows = len(batch)
    try:
        inputs = _inputs(scorer, positions, batch.columns)
        if (parts := scorer.parts(inputs, rows) if rows > 1 else 1) == 1:
            yield Scored(batch, scorer.run(inputs, rows))
            return
    except InputError as error:
        if rows == 1:
            raise InputError(f"{batch.place}: {error}") from None
        parts = 2
    for part in batch.split(parts):
        yield from _score(scorer, positions, part)
