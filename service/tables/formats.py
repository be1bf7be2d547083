"""The format of each suffix, and its failures as our errors."""

import csv
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from ...models.files import publish_file, staged
from ...ops.errors import InputError, quote
from . import arrow, delimited, json_lines, parquet
from .table import Batch, Scored, Source, Table


class Format(NamedTuple):
    name: str
    read: Callable[[Source], Table]
    write: Callable[[Path, pa.Schema, Iterable[Scored]], None]
    is_delimited: bool = False


PARQUET = Format("Parquet", parquet.read, parquet.write)
ARROW = Format("Arrow IPC", arrow.read, arrow.write)
JSON_LINES = Format("JSON Lines", json_lines.read, json_lines.write)
_BY_SUFFIX = {
    ".parquet": PARQUET,
    ".pq": PARQUET,
    ".arrow": ARROW,
    ".feather": ARROW,
    ".ipc": ARROW,
    ".jsonl": JSON_LINES,
    ".ndjson": JSON_LINES,
    ".csv": Format("CSV", delimited.read, partial(delimited.write, separator=","), True),
    ".tsv": Format("TSV", delimited.read, partial(delimited.write, separator="\t"), True),
}
_SIGNATURES = {
    b"PAR1": PARQUET.name,
    b"ARROW1": ARROW.name,
    b"PK\3\4": "a zip archive or an Excel workbook",
    b"\x1f\x8b": "gzip",
}


def format_of(path: Path) -> Format:
    if (suffix := path.suffix.lower()) not in _BY_SUFFIX:
        raise InputError(f"{path}: a table's name ends in one of {', '.join(_BY_SUFFIX)}")
    return _BY_SUFFIX[suffix]


def read_table(source: Source) -> Table:
    def batches() -> Iterator[Batch]:
        with _reading(source.path):
            yield from table.batches

    with _reading(source.path):
        table = format_of(source.path).read(source)
    return replace(table, batches=batches())


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    name = format_of(path).name
    try:
        with path.open("rb") as file:
            start = file.read(8)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, csv.Error, OSError, ValueError) as error:
        if isinstance(error, InputError):
            problem = f"{path}: {error.message}"
        else:
            problem = f"{path} is cut short, damaged or not {name} ({str(error).strip()})"
        for signature, actual in _SIGNATURES.items():
            if start.startswith(signature) and actual != name:
                problem = f"{path} is not {name}, as its suffix says, but {actual}"
        raise InputError(problem) from None


def write_table(path: Path, schema: pa.Schema, scored: Iterable[Scored]) -> None:
    """Whole or not at all. What the format cannot hold is refused before `scored` is started."""
    to, target = format_of(path), path.resolve()
    ((name, count),) = Counter(schema.names).most_common(1)
    if count > 1 and not to.is_delimited:
        problem = f"{count} columns are called {quote(name)}, which only CSV and TSV can hold"
        raise InputError(f"cannot write {path}: {problem}")
    with staged(target) as staging:
        try:
            to.write(staging / target.name, schema, scored)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
            raise InputError(f"cannot write {path} as {to.name}: {error}") from None
        publish_file(staging / target.name, target)
