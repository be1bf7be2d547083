"""The one table of dtypes: those that tensors may have, and what others call them."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .errors import InputError, quote, unknown

DType = np.dtype[Any]
DTypeName = Literal["float32", "float64", "int32", "int64", "bool"]
Precision = Literal["float32", "int8"]  # of a model's large products

FLOAT32, FLOAT64, INT32, INT64 = map(np.dtype, ("float32", "float64", "int32", "int64"))
BOOL = np.dtype("bool")
INT8 = np.dtype("int8")  # for a model's weights alone: no request can name it


class Names(NamedTuple):
    numpy: str
    protocol: str  # in the Open Inference Protocol
    safetensors: str
    others: tuple[str, ...]  # that a request may use


NAMES: dict[DType, Names] = {
    FLOAT32: Names("float32", "FP32", "F32", ("f4", "single")),
    FLOAT64: Names("float64", "FP64", "F64", ("f8", "double", "float")),
    INT32: Names("int32", "INT32", "I32", ("i4", "intc")),
    INT64: Names("int64", "INT64", "I64", ("i8", "int", "long", "longlong")),
    BOOL: Names("bool", "BOOL", "BOOL", ("b1", "bool_", "boolean")),
}
DTYPES = frozenset(NAMES)
WEIGHT_DTYPES = DTYPES | {INT8}
FLOATS = frozenset(dtype for dtype in DTYPES if dtype.kind == "f")
INTEGERS = frozenset(dtype for dtype in DTYPES if dtype.kind == "i")
NUMBERS = FLOATS | INTEGERS
BY_NAME = {names.numpy: dtype for dtype, names in NAMES.items()}

_BY_ANY_NAME = {
    name: dtype
    for dtype, names in NAMES.items()
    for name in (names.numpy, names.protocol, names.protocol.lower(), *names.others)
}


def as_dtype(dtype: DTypeLike) -> DType:
    """One of ours, from its name or from anything that NumPy takes for it."""
    if isinstance(dtype, np.dtype) and dtype in DTYPES:  # its name takes microseconds to make
        return dtype
    name = dtype if isinstance(dtype, str) else np.dtype(dtype).name
    if name not in BY_NAME:
        raise InputError(unknown("dtype", name, BY_NAME), "dtype")
    return BY_NAME[name]


def dtype_named(name: Any) -> DType:
    """The dtype that we, NumPy or Triton call `name` in a request."""
    if type(name) is str:
        if name in _BY_ANY_NAME:
            return _BY_ANY_NAME[name]
        bare = name.lower().rpartition(".")[2].removeprefix("type_").removeprefix("<")
        if bare in _BY_ANY_NAME:
            return _BY_ANY_NAME[bare]
    *most, last = BY_NAME
    raise ValueError(f"expected {', '.join(most)} or {last}, got {quote(name)}")
