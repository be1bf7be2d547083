"""A column's cells as JSON."""

from collections.abc import Iterable
from itertools import accumulate, pairwise

import numpy as np
import orjson
import pyarrow as pa

from ...models.json_rules import NON_FINITE
from ...ops.arrays import Array
from ...ops.errors import InputError, quote
from .columns import is_list, is_text, lengths, plain

_NON_FINITE_NAMES = {str(value): name for name, value in NON_FINITE.items()}
_BARE = pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean, pa.types.is_null


def expect_json_types(schema: pa.Schema) -> None:
    for field in schema:
        try:
            json_cells(pa.nulls(0, field.type))
        except InputError as error:
            problem = f"the column {quote(field.name)} holds {error.message}"
            raise InputError(
                f"{problem}, which has no form as text; write Parquet or Arrow"
            ) from None


def json_cells(column: pa.Array | pa.ChunkedArray) -> list[str]:
    if getattr(column.type, "extension_name", None) == "arrow.uuid":
        return [*map(_string, column.to_pylist())]
    cells = _without_nulls(array := plain(column))
    for at in np.flatnonzero(array.is_null()):
        cells[at] = "null"
    return cells


def json_members(names: list[str], columns: Iterable[pa.Array]) -> list[str]:
    """For each row, what goes between an object's braces."""
    keys = [_string(name) + ":" for name in names]
    rows = zip(*map(json_cells, columns), strict=True)
    return [",".join(map(str.__add__, keys, row)) for row in rows]


def _without_nulls(array: pa.Array) -> list[str]:
    """What it gives for a null means nothing."""
    kind, types = array.type, pa.types
    if is_list(kind):
        items = json_cells(array.flatten())
        stops = accumulate(lengths(array).tolist(), initial=0)
        return [f"[{','.join(items[start:stop])}]" for start, stop in pairwise(stops)]
    if types.is_struct(kind):
        members = json_members([field.name for field in kind], array.flatten())
        return [f"{{{each}}}" for each in members or [""] * len(array)]
    if types.is_floating(kind):
        return _floats(array.to_numpy(zero_copy_only=False))
    if is_text(kind):
        return [*map(_string, array.to_pylist())]
    if types.is_date(kind) or types.is_time(kind) or types.is_timestamp(kind):
        return [_string(each).replace(" ", "T") for each in array.cast(pa.string()).to_pylist()]
    if any(test(kind) for test in _BARE):
        cells: list[str] = array.cast(pa.string()).to_pylist()
        return cells
    raise InputError(str(kind))


def _floats(numbers: Array) -> list[str]:
    """Each has the fewest digits that give it back in its own dtype."""
    written = orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY).decode()
    cells = written[1:-1].split(",")[: len(numbers)]
    for at in np.flatnonzero(~np.isfinite(numbers)):
        cells[at] = _string(_NON_FINITE_NAMES[str(numbers[at])])
    return cells


def _string(text: object) -> str:
    return orjson.dumps(text).decode()
