"""Ragged data in other people's forms: padded arrays, Arrow lists, and text for a reader."""

import itertools
import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from .arrays import Array, as_array, expect_no_nulls
from .dtypes import INT64
from .errors import InputError, quote
from .extras import install_command
from .lod import Level, Levels
from .sizes import show

_LINES_SHOWN, _NUMBERS_SHOWN = 12, 24


def pad(rows: Array, level: Level, pad_value: Any, maxlen: int | None) -> Array:
    """The sequences of `level` as `[N, maxlen, ...]`."""
    if maxlen is None:
        maxlen = level.longest
    elif not isinstance(maxlen, int | np.integer) or maxlen < level.longest:
        problem = f"maxlen is a whole number from {level.longest}, the longest length"
        raise InputError(f"{problem}; got {quote(maxlen)}", "maxlen")
    try:
        fill = as_array(pad_value, rows.dtype)
    except InputError as error:
        raise InputError(error.message, "pad_value") from None
    if fill.shape not in ((), (1,), rows.shape[1:]):
        problem = f"pad_value is a number or a row {show(rows.shape[1:])}, got {show(fill.shape)}"
        raise InputError(problem, "pad_value")
    padded = np.full((level.count, maxlen, *rows.shape[1:]), fill)
    padded[np.arange(maxlen) < level.lengths[:, None]] = rows
    return padded


def unpad(padded: Array, lengths: Any) -> tuple[Array, Array]:
    """The first `lengths[i]` rows of each `padded[i]`, end to end, and the checked lengths."""
    if padded.ndim < 2:
        raise InputError(f"padded must be [N, maxlen, ...], got {show(padded.shape)}", "padded")
    try:
        sizes = as_array(lengths, INT64)
    except InputError as error:
        raise InputError(error.message, "lengths") from None
    count, maxlen = padded.shape[:2]
    if sizes.shape not in ((count,), (count, 1)):
        problem = f"expected {count} lengths, one for each sequence; got shape {show(sizes.shape)}"
        raise InputError(problem, "lengths")
    sizes = sizes.reshape(count)
    if (strays := sizes[(sizes < 0) | (sizes > maxlen)]).size:
        problem = f"a length is from 0 to {maxlen}, the padded length; got {strays[0]}"
        raise InputError(problem, "lengths")
    return padded[np.arange(maxlen) < sizes[:, None]], sizes


def to_arrow(rows: Array, levels: Levels) -> Any:
    """A large list for each level, around a fixed-size list for each axis after the first."""
    arrow = _pyarrow()
    if not rows.ndim:
        raise InputError("an Arrow array needs at least one axis")
    array = arrow.array(rows.reshape(-1))
    for axis in reversed(range(1, rows.ndim)):
        kind = arrow.list_(array.type, rows.shape[axis])
        array = arrow.Array.from_buffers(
            kind, math.prod(rows.shape[:axis]), [None], children=[array]
        )
    for level in reversed(levels):
        array = arrow.LargeListArray.from_arrays(level.offsets, array)
    return array


def from_arrow(array: Any) -> tuple[Array | list[float], list[Array]]:
    """The rows and each level's lengths, of an array in the form that `to_arrow` gives."""
    arrow = _pyarrow()
    if not isinstance(array, arrow.Array | arrow.ChunkedArray):
        if hasattr(array, "__arrow_c_stream__"):
            array = arrow.chunked_array(array)
        elif hasattr(array, "__arrow_c_array__"):
            array = arrow.array(array)
        else:
            problem = "expected a pyarrow array, or one that Arrow can share, such as a Series"
            raise InputError(f"{problem}; got {quote(array)}")
    if isinstance(array, arrow.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    lists = arrow.ListArray | arrow.LargeListArray | arrow.ListViewArray | arrow.LargeListViewArray
    whole, lengths = array.type, []
    while isinstance(array := _stored(array), lists):
        lengths.append(array.value_lengths().to_numpy())
        array = array.flatten()
    shape = [len(array)]
    while isinstance(array := _stored(array), arrow.FixedSizeListArray):
        shape.append(array.type.list_size)
        array = array.flatten()
    if arrow.types.is_null(array.type) and shape == [0]:  # all lists are empty, so it has no dtype
        return [], lengths
    kinds = arrow.types.is_integer, arrow.types.is_floating, arrow.types.is_boolean
    if not any(is_kind(array.type) for is_kind in kinds):
        problem = "expected lists, then fixed-size lists, of numbers or booleans"
        hint = "; choose one column" * arrow.types.is_struct(whole)
        raise InputError(f"{problem}; got {quote(str(whole))}{hint}")
    return array.to_numpy(zero_copy_only=False).reshape(shape), lengths


def to_lines(rows: Array, levels: Levels) -> list[str]:
    """A line for each sequence, under its path through the levels, or a dense array's lines."""
    if not levels:
        return np.array2string(rows, separator=", ", threshold=200).splitlines()
    lines = []
    for path, sequence in itertools.islice(_sequences(rows, levels), _LINES_SHOWN + 1):
        text = np.array2string(sequence, sys.maxsize, separator=", ", threshold=_NUMBERS_SHOWN)
        lines.append(f"{'.'.join(map(str, path))}: {' '.join(text.split())}")
    return [*lines[:_LINES_SHOWN], "..."] if len(lines) > _LINES_SHOWN else lines


def _sequences(
    rows: Array, levels: Levels, items: range | None = None
) -> Iterator[tuple[tuple[int, ...], Array]]:
    offsets = levels[0].offsets
    for place, item in enumerate(items or range(levels[0].count)):
        start, stop = offsets[item : item + 2]
        if len(levels) == 1 or start == stop:
            yield (place,), rows[start:stop]
        else:
            for path, sequence in _sequences(rows, levels[1:], range(start, stop)):
                yield (place, *path), sequence


def _stored(array: Any) -> Any:
    """An Arrow array without any extension type around it, as Awkward's have."""
    while hasattr(array, "storage"):
        array = array.storage
    expect_no_nulls(array.null_count)
    return array


def _pyarrow() -> Any:
    try:
        import pyarrow
    except ImportError as error:
        raise ImportError(f"Arrow arrays need pyarrow: {install_command('arrow')}") from error
    return pyarrow
