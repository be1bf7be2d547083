"""JSON Lines. A first pass finds the keys and their types, as the last line may add to them."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from ...models.json_rules import finite_float, unique_members
from ...ops.errors import InputError
from .json_cells import expect_json_types, json_members
from .json_types import JsonType
from .lines import read_lines
from .table import Batch, Scored, Source, Table, as_small_parts, in_groups

_DECODER = json.JSONDecoder(object_pairs_hook=unique_members, parse_float=finite_float)
_BYTES_PER_CHARACTER = 8  # "12," becomes an object and a pointer


class _Line(NamedTuple):
    number: int
    text: str

    def parse(self) -> dict[str, Any]:
        try:
            members = _DECODER.decode(self.text)
        except json.JSONDecodeError as error:
            problem = f"not valid JSON ({error.msg}: column {error.colno})"
            raise InputError(f"{problem}; each line is one whole object") from None
        if not isinstance(members, dict):
            raise InputError("not a JSON object; each line is one row, with no [ ] around them")
        return members


def read(source: Source) -> Table:
    names: dict[str, None] = {}
    found, length = JsonType(""), 0
    for line in _lines(source):
        try:
            members = line.parse()
            names |= dict.fromkeys(members)
            if source.keeps_lines:
                members = {name: members[name] for name in source.needed if name in members}
            found.add([members], line.number)
        except (ValueError, RecursionError) as error:
            problem = error.message if isinstance(error, InputError) else error
            raise InputError(f"line {line.number}: {problem}") from None
        length += 1
    if not length:  # with no line to name them, no column is missing
        found.add([dict.fromkeys(source.needed)], 0)
    return Table([*names], pa.schema(found.arrow()), length, _batches(source, found.arrow()))


def _lines(source: Source) -> Iterator[_Line]:
    stripped = (line.strip(" \t\r\n") for line in read_lines(source))
    return (_Line(number, text) for number, text in enumerate(stripped, 1) if text)


def _batches(source: Source, kind: pa.StructType) -> Iterator[Batch]:
    first = 1
    for group in in_groups(_lines(source), lambda line: _BYTES_PER_CHARACTER * len(line.text)):
        rows = [line.parse() for line in group]
        columns = [pa.array([row.get(each.name) for row in rows], each.type) for each in kind]
        numbers, texts = zip(*group, strict=True)
        table = pa.Table.from_arrays(columns, schema=pa.schema(kind))
        yield Batch(table, first, numbers, texts if source.keeps_lines else ())
        first += len(group)


def write(path: Path, schema: pa.Schema, scored: Iterable[Scored]) -> None:
    expect_json_types(schema)
    with path.open("w", encoding="utf-8", newline="") as file:
        for part in as_small_parts(scored):
            if lines := part.batch.lines:
                members = json_members(schema.names[-len(part.added) :], part.added)
                file.writelines(map(_extended, lines, members))
            else:
                file.writelines(f"{{{row}}}\n" for row in json_members(schema.names, part.columns))


def _extended(line: str, members: str) -> str:
    start = line.removesuffix("}").rstrip()
    return f"{start}{',' * (start != '{')}{members}}}\n"
