"""CSV and TSV, as spreadsheets save them. Every cell is text."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import orjson
import pyarrow as pa

from ...ops.errors import InputError, quote, unknown
from .json_cells import expect_json_types, json_cells
from .lines import read_lines
from .table import PYTHON_ROW_BYTES, Batch, Scored, Source, Table, in_groups, is_named

_SEPARATORS = ",;\t"
_NO_SEPARATOR = "\uffff"  # a noncharacter, for a table of one column
_MAX_TITLE_ROWS = 1000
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
    rows = [row for separator in _SEPARATORS for row in _possible_headers(source, separator)]
    rows.sort(key=lambda row: (row.end, -len(row.cells)))
    naming = [row for row in rows if any(is_named(cell, column) for cell in row.cells)]
    if not naming:
        if not rows:
            raise InputError(f"the file is empty, with no header to name {quote(column)}")
        names = max(rows[: 3 * _TITLE_REACH], key=lambda row: len(row.cells)).cells
        hint = "; is it UTF-16? Then give --encoding utf-16-le" * ("\0" in names[0])
        raise InputError(unknown("column", column, map(str.strip, names)) + hint)
    if len((first := naming[0]).cells) > 1:
        return first
    for other in naming:
        if len(other.cells) > 1 and other.end <= first.end + _TITLE_REACH:
            problem = f"lines {first.end} and {other.end} both name {quote(column)}"
            raise InputError(f"{problem}; if the first is a title, remove it")
    return first._replace(separator=_NO_SEPARATOR)


def _possible_headers(source: Source, separator: str) -> list[_Header]:
    reader = csv.reader(read_lines(source), delimiter=separator, skipinitialspace=True)
    rows = islice(filter(_has_text, reader), _MAX_TITLE_ROWS)
    return [_Header(reader.line_num, [cell[:1000] for cell in cells], separator) for cells in rows]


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
    for group in in_groups(rows, lambda row: PYTHON_ROW_BYTES + sum(map(len, row.cells))):
        columns = [[row.cells[at] for row in group] for at in kept]
        yield Batch(pa.table(columns, schema=schema), first, [row.line for row in group])
        first += len(group)


def write(path: Path, schema: pa.Schema, scored: Iterable[Scored], separator: str) -> None:
    expect_json_types(schema)
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(_line(schema.names, separator))
        for each in scored:
            for batch, added in each.for_text():
                rows = zip(*map(_cells, [*batch.columns.columns, *added]), strict=True)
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
