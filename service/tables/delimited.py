"""CSV and TSV, as spreadsheets save them. Every cell is text."""

import csv
import heapq
import re
import sys
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

import orjson
import pyarrow as pa

from ...ops.errors import InputError, quote, unknown
from .json_cells import expect_json_types, json_cells
from .lines import read_lines
from .table import Batch, Scored, Source, Table, as_small_parts, in_groups, is_named

_SEPARATORS = ",;\t"
_NO_SEPARATOR = "\uffff"  # a noncharacter, for a table of one column
_MAX_TITLE_LINES = 1000
_TITLE_REACH = 10  # the lines after a lone name in which another header makes it doubtful
_MAX_CELL = 1 << 26  # characters; also where a quote that is never closed is given up

_STARTS_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"\s*[+-][0-9.,]*([eE][+-]?[0-9]+)?%?\s*")
_NEEDS_QUOTES = re.compile(rf'["\r\n{_SEPARATORS}]')  # a spreadsheet may split at any separator


class _Row(NamedTuple):
    line: int  # on which it starts
    cells: list[str]


class _Header(NamedTuple):
    end: int  # its last line
    cells: list[str]
    separator: str

    def names(self, column: str) -> bool:
        return any(is_named(cell, column) for cell in self.cells)


def read(source: Source) -> Table:
    csv.field_size_limit(_MAX_CELL)
    header = _header(source)
    names = [cell.strip() for cell in header.cells]
    unused, length = {at for at, name in enumerate(names) if not name}, 0
    for row in _rows(source, header):
        unused = {at for at in unused if not row.cells[at].strip()}
        length += 1
    kept = [at for at in range(len(names)) if at not in unused]
    schema = pa.schema([(names[at], pa.string()) for at in kept])
    batches = _batches(_rows(source, header), kept, schema)
    return Table(schema.names, schema, length, batches, ignores_case=True)


def _header(source: Source) -> _Header:
    """The first row that names the column, under the separator that gives it the most cells."""
    (column,) = source.needed
    rows = _first_rows(source)
    if not (header := next((row for row in rows if row.names(column)), None)):
        raise InputError(_why_no_header(source, column))
    if len(header.cells) > 1:
        return header
    for other in takewhile(lambda row: row.end <= header.end + _TITLE_REACH, rows):
        if len(other.cells) > 1 and other.names(column):
            problem = f"lines {header.end} and {other.end} both name {quote(column)}"
            raise InputError(f"{problem}; if the first is a title, remove it")
    return header._replace(separator=_NO_SEPARATOR)


def _first_rows(source: Source) -> Iterator[_Header]:
    """Each as every separator splits it."""

    def split_at(separator: str) -> Iterator[_Header]:
        lines = islice(read_lines(source), _MAX_TITLE_LINES)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        return (_Header(reader.line_num, cells, separator) for cells in filter(_has_text, reader))

    return heapq.merge(*map(split_at, _SEPARATORS), key=lambda row: (row.end, -len(row.cells)))


def _why_no_header(source: Source, column: str) -> str:
    rows = islice(_first_rows(source), len(_SEPARATORS) * _TITLE_REACH)
    if not (names := max((row.cells for row in rows), key=len, default=None)):
        return f"the file is empty, with no header to name {quote(column)}"
    hint = "; if it is UTF-16, give --encoding utf-16-le or utf-16-be" * ("\0" in names[0])
    return unknown("column", column, map(str.strip, names)) + hint


def _rows(source: Source, header: _Header) -> Iterator[_Row]:
    """Those below the header, each as wide as it is."""
    lines, width, line = read_lines(source), len(header.cells), header.end + 1
    typed = next(islice(lines, header.end - 1, None))
    # Spaces after the separators are layout only if the header has them too.
    is_spaced = 0 < width - 1 <= typed.count(f"{header.separator} ")
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=is_spaced, strict=True)
    try:
        for cells in reader:
            if _has_text(cells[width:]):
                raise InputError(
                    f"line {line} has {len(cells)} cells, but the header has {width}; "
                    f"put a cell that holds {quote(header.separator)} in quotes"
                )
            if _has_text(cells):
                yield _Row(line, cells + [""] * (width - len(cells)))
            line = header.end + reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"line {line} has a cell that starts with a quote and does not end with one: the file "
            "is cut short, or the cell needs quotes around it and its own quotes doubled"
        ) from None


def _has_text(cells: list[str]) -> bool:
    return any(map(str.strip, cells))


def _batches(rows: Iterable[_Row], kept: list[int], schema: pa.Schema) -> Iterator[Batch]:
    first = 1
    for group in in_groups(rows, lambda row: sum(map(sys.getsizeof, row.cells))):
        columns = [[row.cells[at] for row in group] for at in kept]
        yield Batch(pa.table(columns, schema=schema), first, [row.line for row in group])
        first += len(group)


def write(path: Path, schema: pa.Schema, scored: Iterable[Scored], separator: str) -> None:
    expect_json_types(schema)
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(_line(schema.names, separator))
        for part in as_small_parts(scored):
            rows = zip(*map(_cells, part.columns), strict=True)
            file.writelines(_line(row, separator) for row in rows)


def _cells(column: pa.Array | pa.ChunkedArray) -> list[str]:
    """As JSON, but that a string is bare and a null is empty."""
    cells = json_cells(column)
    return [orjson.loads(c) if c[0] == '"' else "" if c == "null" else c for c in cells]


def _line(cells: Iterable[str], separator: str) -> str:
    return separator.join(map(_escaped, cells)) + "\r\n"


def _escaped(cell: str) -> str:
    if _STARTS_FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        cell = "'" + cell
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell
