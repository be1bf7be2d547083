"""Turns what callers pass into arrays that kernels trust: contiguous, aligned, of our dtypes."""

from types import SimpleNamespace
from typing import Any, NoReturn, TypeGuard

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .dtypes import BOOL, DTYPES, FLOAT32, FLOAT64, INT32, INT64, DType, as_dtype
from .errors import InputError, quote
from .extras import install_command

# On the cuda back end an Array is CuPy's, which has the same interface.
Array = NDArray[Any]
MAX_RANK = 16
RAGGED_HINT = "; for sequences of different lengths use LoDTensor.from_sequences"

_ALIGNMENT = 64
_DLPACK_ON_GPU = (2, 13)  # kDLCUDA and kDLCUDAManaged


class TracedArray:
    """What a function gets for an array while it is recorded. Any use of its values raises."""

    __array_ufunc__ = None
    flags = SimpleNamespace(c_contiguous=True)
    dtype: DType

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("a traced array has no values")

    def __eq__(self, _: object) -> NoReturn:
        self.__array__()

    def __bool__(self) -> NoReturn:
        self.__array__()

    def require_below(self, limit: int) -> None:
        """Make the recording serve only values from 0 to `limit - 1`."""
        raise NotImplementedError


def aligned_bytes(size: int) -> Array:
    """Memory that starts on a cache line, so that a table's rows each take as few as they can."""
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + size]


def aligned_copy(array: Array) -> Array:
    copy = aligned_bytes(array.nbytes).view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def is_kernel_ready(value: Any) -> TypeGuard[Array]:
    """Whether kernels can read `value` as it is."""
    if type(value) is not np.ndarray or value.dtype not in DTYPES:
        return False
    flags = value.flags
    return flags.c_contiguous and flags.aligned and value.ndim <= MAX_RANK


def as_array(value: Any, dtype: DTypeLike | None = None, python_floats: DType = FLOAT32) -> Array:
    """`value` as an array that kernels can read, copied only if it has to be.

    Arrays keep their dtype, widened if it is a narrow one. Python numbers become int64 if all
    are integers, else `python_floats`. Booleans never stand for numbers, though 0 and 1 may
    stand for booleans. A CuPy array or a DLPack tensor on a GPU stays there.
    """
    if dtype is None and is_kernel_ready(value):
        return value
    if type(value) is not np.ndarray and type(value) is not list:
        value = _plain(value)
    on_gpu = _is_on_gpu(value)
    array = _device_array(value) if on_gpu else _host_array(value)
    if array.dtype.kind not in "fiub":
        raise InputError(_why_no_numbers(value, array), "data")
    if array.ndim > MAX_RANK:
        raise InputError(f"a tensor has at most {MAX_RANK} axes, got {array.ndim}", "data")
    if dtype is None:
        target = _natural_dtype(array, FLOAT64 if is_typed(value) else python_floats)
    else:
        target = as_dtype(dtype)
    if array.size and array.dtype == BOOL and target != BOOL:
        raise InputError(f"expected {target}, got booleans; convert them first", "data")
    if target.kind == "i" and array.dtype == FLOAT64 and not hasattr(value, "__array__"):
        _expect_all_digits(array)
    array = convert(array, target)
    if on_gpu:
        return array if array.flags.c_contiguous else array.copy(order="C")
    return array if is_kernel_ready(array) else array.copy(order="C")


def _plain(value: Any) -> Any:
    """Another library's array, without what NumPy would refuse or, worse, pass over."""
    if callable(getattr(type(value), "detach", None)):  # PyTorch's
        if getattr(value, "is_nested", False):
            raise InputError(f"a nested tensor is no flat array{RAGGED_HINT}", "data")
        value = value.detach()
        return value.float() if "bfloat16" in str(value.dtype) else value
    if hasattr(type(value), "null_count"):  # Arrow's and Polars's, whose nulls would become NaN
        nulls = value.null_count() if callable(value.null_count) else value.null_count
        expect_no_nulls(nulls if isinstance(nulls, int) else 0, "data")
    elif hasattr(type(value), "mask") and isinstance(value, np.ma.MaskedArray):
        expect_no_nulls(int(np.count_nonzero(value.mask)), "data")
    return value


def with_plain_booleans(array: Array) -> Array:
    """NumPy takes any byte but 0 for true. What writes JSON or runs ONNX takes only 1."""
    return array.view(np.uint8).astype(BOOL) if array.dtype == BOOL else array


def expect_no_nulls(count: int, field: str | None = None) -> None:
    if count:
        raise InputError(f"the array holds {count} null(s); fill or drop them first", field)


def _is_on_gpu(value: Any) -> bool:
    try:
        return hasattr(value, "__dlpack__") and value.__dlpack_device__()[0] in _DLPACK_ON_GPU
    except Exception:  # as Arrow does for strings, which NumPy reports
        return False


def _host_array(value: Any) -> Array:
    try:
        return np.asarray(value)
    except InputError:
        raise
    except (ValueError, TypeError, RuntimeError) as error:
        if isinstance(value, list | tuple) and not isinstance(error, ValueError):
            # One of its items is at fault, which may be mended or else names its own cause.
            return _host_array([_host_array(_plain(item)) for item in value])
        reason = str(error).strip().partition("\n")[0][:200]
        problem = _unlike_rows(value) or f"NumPy cannot read {type(value).__name__}: {reason}"
        raise InputError(problem, "data") from error


def _length(item: Any) -> int | None:
    try:
        return None if isinstance(item, str | bytes) else len(item)
    except TypeError:
        return None


def _unlike_rows(value: Any) -> str | None:
    """Where nested lists stop being a box, if they do."""
    items: list[Any] = [value]
    sizes: list[int] = []
    while items and len(sizes) <= MAX_RANK:
        lengths = [*map(_length, items)]
        odd = next((place for place, size in enumerate(lengths) if size != lengths[0]), None)
        if odd is not None:
            first, other = (
                "".join(f"[{step}]" for step in np.unravel_index(place, sizes))
                + (" is no list" if lengths[place] is None else f" has {lengths[place]} item(s)")
                for place in (0, odd)
            )
            return f"the rows are not all the same shape: {first}, but {other}{RAGGED_HINT}"
        if lengths[0] is None or hasattr(value, "device"):  # such an array is a box
            break
        sizes.append(lengths[0])
        items = [inner for item in items for inner in item]
    return None


def _why_no_numbers(value: Any, array: Array) -> str:
    if array.dtype.kind == "O" and array.ndim and (problem := _unlike_rows(array.tolist())):
        return problem
    return f"expected floats or 64-bit integers, or booleans; got {quote(value)}"


def _device_array(value: Any) -> Array:
    try:
        import cupy
    except ImportError as error:
        problem = f"the tensor is on a GPU, and that needs CuPy: {install_command('cuda')}"
        raise InputError(problem, "data") from error
    try:
        array: Array = value if isinstance(value, cupy.ndarray) else cupy.from_dlpack(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"the GPU tensor cannot be shared: {error}", "data") from error
    held_by, current = value.__dlpack_device__()[1], cupy.cuda.runtime.getDevice()
    if held_by != current:
        raise InputError(f"the tensor is on GPU {held_by}, but GPU {current} is in use", "data")
    if array.data.ptr % array.itemsize:  # type: ignore[attr-defined]
        raise InputError("the GPU tensor does not start at a multiple of its item size", "data")
    return array


def is_typed(value: Any) -> bool:
    """Whether `value` states its dtype, as arrays do and Python numbers do not."""
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return hasattr(value, "dtype") or hasattr(value, "__array__") or hasattr(value, "__dlpack__")


def _expect_all_digits(floats: Array) -> None:
    """NumPy reads a list as floats if it holds a single one, and so rounds its large integers."""
    if (large := floats[(abs(floats) >= 2**53) & (abs(floats) < 2**63)]).size:
        problem = f"{quote(large[0].item())} may have lost digits; write every number as an integer"
        raise InputError(problem, "data")


def _natural_dtype(array: Array, widest_float: DType) -> DType:
    if array.dtype.kind == "f":
        return widest_float if array.itemsize > 4 else FLOAT32
    if array.dtype == BOOL:
        return BOOL
    return INT32 if np.can_cast(array.dtype, INT32) else INT64


def convert(array: Array, dtype: DType) -> Array:
    """`array` in another dtype. Floats may round; a number that would change more is refused."""
    if array.dtype == dtype:
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
        if dtype.kind == "f":
            changed = np.isinf(converted) & np.isfinite(array)
        else:
            changed = converted != array
            if array.dtype.kind == "f":  # a cast may saturate, to an integer that rounds back up
                changed = changed | (array >= 2.0 ** (8 * dtype.itemsize - 1))
    if changed.any():
        culprit = array.reshape(-1)[changed.reshape(-1)][0].item()
        fault = "is out of range for" if float(culprit).is_integer() else "is no integer, as in"
        raise InputError(f"{quote(culprit)} {fault} {dtype}", "data")
    return converted
