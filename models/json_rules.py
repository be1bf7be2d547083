"""What JSON means to us, in a request and in a file alike."""

import json
import math
from collections import Counter
from pathlib import Path
from typing import Any

from ..ops.arrays import MAX_RANK
from ..ops.dtypes import BOOL, DType
from ..ops.errors import InputError, quote

NON_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}


def parse_json_file(content: bytes, path: Path) -> Any:
    try:
        return json.loads(content, object_pairs_hook=unique_members, parse_float=finite_float)
    except InputError as error:
        raise InputError(f"{path}: {error.message}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None


def unique_members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"the key {quote(key)} appears twice in one object", key)
    return members


def finite_float(written: str) -> float:
    """Python's json would read 1e999 as infinity."""
    if math.isinf(value := float(written)):
        raise InputError(f"{quote(written)} is out of range for float64")
    return value


def read_numbers(value: Any, dtype: DType, field: str, depth: int = 0) -> Any:
    """Nested lists, with `read_number` applied to each item."""
    if type(value) is list:
        if depth == MAX_RANK:
            raise InputError(f"a tensor has at most {MAX_RANK} axes", field)
        return [read_numbers(item, dtype, field, depth + 1) for item in value]
    try:
        return read_number(value, dtype)
    except InputError as error:
        raise error.within(field) from None


def read_number(item: Any, dtype: DType) -> float:
    if dtype == BOOL:
        if type(item) is not bool:
            raise InputError(f"expected true or false, got {_as_written(item)}")
        return item
    value = NON_FINITE.get(item, item) if type(item) is str else item
    if type(value) is not float and type(value) is not int:
        hint = "; write numbers without quotes" if type(item) is str else ""
        raise InputError(f"expected a number, got {_as_written(item)}{hint}")
    if dtype.kind == "f":
        try:
            return float(value)
        except OverflowError:
            raise InputError(f"{quote(item)} is out of range for {dtype}") from None
    if type(value) is float and not value.is_integer():
        raise InputError(f"{quote(item)} is no integer, as {dtype} needs")
    if not -(2**63) <= value < 2**63:
        raise InputError(f"{quote(item)} is out of range for {dtype}")
    if type(value) is float and abs(value) >= 2**53:
        raise InputError(f"{quote(item)} may have lost digits; write it as an integer")
    return int(value)


def _as_written(item: Any) -> str:
    return json.dumps(item) if item is None or type(item) is bool else quote(item)
