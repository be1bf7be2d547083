"""Columns as a model's inputs, and its outputs as columns."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...models.optional import OptionalInput
from ...ops.arrays import Array
from ...ops.errors import InputError
from ...ops.sizes import Shape, is_free
from ...ops.tensor import LoDTensor, Tensor

_LISTS = pa.ListType, pa.LargeListType, pa.ListViewType, pa.LargeListViewType, pa.FixedSizeListType
_VALUES = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, _LISTS)


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def plain(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One array, without a dictionary or an extension type around it. A map is a list of pairs."""
    if isinstance(column, pa.ChunkedArray):
        chunks = [*map(plain, column.chunks or [pa.nulls(0, column.type)])]
        return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)
    if isinstance(column, pa.ExtensionArray):
        return plain(column.storage)
    if isinstance(column, pa.DictionaryArray):
        return plain(column.dictionary).take(column.indices)
    if isinstance(column, pa.MapArray):
        return column.view(pa.list_(column.values.type))
    return column


def lengths(lists: pa.Array) -> Array:
    """A null has none, as `flatten` leaves it out."""
    sizes = pc.list_value_length(lists)
    return np.asarray(sizes.fill_null(0) if sizes.null_count else sizes)


def to_texts(column: pa.ChunkedArray) -> list[str]:
    array = plain(column)
    if not (is_text(array.type) or pa.types.is_null(array.type)):
        raise InputError(f"holds {array.type}, not text")
    _expect_no_nulls(array, depth=0)
    texts: list[str] = array.to_pylist()
    return texts


def to_tensor(column: pa.ChunkedArray, declared: Tensor) -> LoDTensor | None:
    """The outer lists are the LoD's levels, and any others are axes.

    An optional input takes a null for an empty sequence, and is left out if all its cells are null.
    """
    array, row, levels = plain(column), declared.shape[1:], declared.lod_level
    if (is_optional := isinstance(declared, OptionalInput)) and 0 < len(array) == array.null_count:
        return None
    nesting: list[Array] = []
    while is_list(array.type):
        if not (is_optional and len(nesting) == levels - 1):
            _expect_no_nulls(array, len(nesting))
        nesting.append(lengths(array))
        array = plain(array.flatten())
    _expect_no_nulls(array, len(nesting))
    if pa.types.is_null(array.type):  # all lists are empty, so they do not show their depth
        nesting += [np.zeros(0, int)] * (levels + len(row) - len(nesting))
        array = array.cast(pa.from_numpy_dtype(declared.dtype))
    if (depth := len(nesting) - levels, row) in ((0, (1,)), (1, ())):
        row = (1,) * depth
    if depth != len(row) or not any(test(array.type) for test in _VALUES):
        wanted = "lists of " * (levels + len(declared.shape[1:])) + str(declared.dtype)
        raise InputError(f"holds {column.type}, but the model takes {wanted}")
    rows = int(nesting[levels - 1].sum()) if levels else len(column)
    shape = (rows, *map(_axis, nesting[levels:], row))
    try:
        return LoDTensor(
            _numbers(array, declared).reshape(shape), lengths=nesting[:levels], dtype=declared.dtype
        )
    except InputError as error:
        raise InputError(f"does not fit: {error.message}") from None


def _numbers(array: pa.Array, declared: Tensor) -> Array:
    if pa.types.is_decimal(array.type):
        try:
            array = array.cast(pa.from_numpy_dtype(declared.dtype))
        except pa.ArrowInvalid:
            raise InputError(f"a number is not one of {declared.dtype}") from None
    return np.asarray(array)


def _axis(sizes: Array, wanted: int) -> int:
    size = int(sizes.max(initial=0)) if is_free(wanted) else wanted
    if (odd := sizes[sizes != size]).size:
        reason = "beside one of" if is_free(wanted) else "where the model takes"
        raise InputError(f"has a list of length {odd[0]}, {reason} {size}")
    return size


def _expect_no_nulls(array: pa.Array, depth: int) -> None:
    if array.null_count:
        problem = "has a null in a list" if depth else "is null or missing"
        raise InputError(f"{problem}; fill it in, or drop the row")


def column_type(declared: Tensor) -> pa.DataType:
    kind = pa.from_numpy_dtype(declared.dtype)
    for size in reversed(_cell_shape(declared.shape, declared)):
        kind = pa.large_list(kind) if is_free(size) else pa.list_(kind, size)
    for _ in declared.levels:
        kind = pa.large_list(kind)
    return kind


def to_column(tensor: LoDTensor, declared: Tensor) -> pa.Array:
    rows = tensor.values.reshape(math.prod(tensor.shape[:1]), *_cell_shape(tensor.shape, declared))
    return LoDTensor.trusted(rows, tensor.levels).to_arrow().cast(column_type(declared))


def _cell_shape(shape: Shape, declared: Tensor) -> Shape:
    return shape[1:-1] if declared.declared_shape[-1:] == [1] else shape[1:]
