"""A table in any format: its columns, and its rows as a stream of batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, TypeVar

import pyarrow as pa

from ...ops.errors import InputError, quote

Item = TypeVar("Item")

BATCH_BYTES = 2 << 20
MAX_ROWS_READ = 2048  # at once, as a file may not tell their size: a dictionary hides it, for one

_ITEM_BYTES = 512  # what a line or a small batch takes besides its data
_TEXT_GROWTH = 8  # from a number in an array to one in a Python string


class Source(NamedTuple):
    """A file, and what a reader has to know of its use."""

    path: Path
    needed: Sequence[str]  # the columns that the model reads
    encoding: str
    keeps_lines: bool  # the output is JSON Lines, so such lines can be passed on as they are


@dataclass(frozen=True)
class Batch:
    """Rows that follow each other, of which the first has the number `first`."""

    columns: pa.Table
    first: int
    line_numbers: Sequence[int] = ()  # in a text file
    lines: Sequence[str] = ()  # if the source keeps them; `columns` are then only those needed

    def __len__(self) -> int:
        return len(self.line_numbers) or len(self.columns)

    @property
    def place(self) -> str:
        return f"row {self.first}" + "".join(f" (line {each})" for each in self.line_numbers[:1])

    def split(self, parts: int) -> list["Batch"]:
        parts = min(parts, len(self))
        return [
            Batch(self.columns[a:b], self.first + a, self.line_numbers[a:b], self.lines[a:b])
            for a, b in pairwise(len(self) * part // parts for part in range(parts + 1))
        ]


@dataclass(frozen=True)
class Table:
    names: Sequence[str]  # of all columns, those that stay in `Batch.lines` too
    schema: pa.Schema  # of `Batch.columns`
    length: int
    batches: Iterator[Batch]
    ignores_case: bool = False

    def position(self, name: str) -> int | None:
        """Of a column in `schema`."""
        found = self.schema.get_all_field_indices(name)
        if self.ignores_case and not found:
            found = [at for at, each in enumerate(self.schema.names) if is_named(each, name)]
        if len(found) > 1:
            raise InputError(f"{len(found)} columns are called {quote(name)}; rename all but one")
        return found[0] if found else None


class Scored(NamedTuple):
    batch: Batch
    added: Sequence[pa.Array]  # the model's columns

    @property
    def columns(self) -> list[pa.Array | pa.ChunkedArray]:
        return [*self.batch.columns.columns, *self.added]


def is_named(cell: str, name: str) -> bool:
    return cell.strip().casefold() == name.strip().casefold()


def in_groups(items: Iterable[Item], size: Callable[[Item], int]) -> Iterator[list[Item]]:
    """A group ends once it has `BATCH_BYTES`."""
    group, total = [], 0
    for item in items:
        group.append(item)
        if (total := total + size(item) + _ITEM_BYTES) >= BATCH_BYTES:
            yield group
            group, total = [], 0
    if group:
        yield group


def numbered(parts: Iterable[pa.RecordBatch]) -> Iterator[Batch]:
    """Small parts are joined, so that the model's speed does not depend on the file's writer."""
    first = 1
    for group in in_groups(filter(len, parts), lambda part: part.nbytes):
        yield (batch := Batch(pa.Table.from_batches(group), first))
        first += len(batch)


def as_tables(scored: Iterable[Scored], schema: pa.Schema) -> Iterator[pa.Table]:
    tables = (pa.Table.from_arrays(each.columns, schema=schema) for each in scored)
    return map(pa.concat_tables, in_groups(tables, lambda table: table.nbytes))


def as_small_parts(scored: Iterable[Scored]) -> Iterator[Scored]:
    """For a text format."""
    for each in scored:
        size = sum(column.nbytes for column in each.columns)
        for part in each.batch.split(_TEXT_GROWTH * size // BATCH_BYTES + 1):
            start = part.first - each.batch.first
            yield Scored(part, [column.slice(start, len(part)) for column in each.added])
