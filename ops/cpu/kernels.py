"""The decorators that make kernels and their helpers, and how Python's arguments reach them.

A kernel takes bare addresses, which makes a call cost a fifth of one through Numba's dispatcher.
The dtype and contiguity of each array are checked on the way in; its size is not.
"""

import inspect
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Annotated, Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import CPUDispatcher
from numba.extending import NativeValue, make_attribute_wrapper, models, register_model, unbox

from ..arrays import FLOAT32, FLOAT64, INT32, DType
from . import cache
from .buffers import scratch_space
from .emitter import I32, I64, Pointer
from .threads import Span, run_parts

# Parameters of kernels. An array may be None, which arrives as a null pointer.
Numbers = Annotated[Any, "an array of the dtype that the kernel is compiled for"]
Int32s = Annotated[Any, "an array of int32"]
Int64s = Annotated[Any, "an array of int64"]
Words = Annotated[Any, "an array of any dtype, as 32-bit words"]
Part = Annotated[Any, "always last: this call's share of the work, from .start to .stop"]

# Parameters of helpers.
Fixed = Annotated[int, "a constant, for each value of which the helper is compiled anew"]
Vec = Annotated[Any, "a Vector"]

_OPTIONS = {"nopython": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

_KERNELS: list["Kernel"] = []
_compiling = threading.Lock()


class Kernel(dict[DType, Callable[..., None]]):
    """A function's machine code for each dtype, compiled or read from disk on first use."""

    def __init__(self, function: Callable[..., None], dtypes: Sequence[DType]) -> None:
        self.function, self.dtypes, self.name = function, dtypes, function.__name__
        _KERNELS.append(self)

    def run(self, dtype: DType, parts: Sequence[Span], *arguments: Any, scratch: int = -1) -> None:
        """Call the kernel for each part. `scratch` numbers of workspace follow the arguments."""
        code = self[dtype]
        if len(parts) > 1:
            run_parts(partial(self._run_part, dtype, arguments, scratch), parts)
        elif scratch < 0:
            code(*arguments, parts[0])
        else:
            code(*arguments, scratch_space(scratch, dtype), parts[0])

    def _run_part(self, dtype: DType, arguments: Any, scratch: int, part: Span) -> None:
        self.run(dtype, (part,), *arguments, scratch=scratch)

    def is_ready(self, dtype: DType) -> bool:
        """Whether the code can be had without compiling."""
        with _compiling:
            if dtype not in self and (compiled := cache.read(f"{self.name}-{dtype}")):
                self[dtype] = compiled.entry_point
        return dtype in self

    def __missing__(self, dtype: DType) -> Callable[..., None]:
        if not self.is_ready(dtype):
            with _compiling:
                if dtype not in self:
                    self[dtype] = self._compile(dtype)
        return self[dtype]

    def _compile(self, dtype: DType) -> Any:
        numba_types = {
            Numbers: Pointer(numba.from_dtype(dtype)),
            Int32s: Pointer(types.int32),
            Int64s: Pointer(types.int64),
            Words: Pointer(types.uint32),
            Part: _PartType(),
            int: types.int64,
            bool: types.boolean,
            float: types.float64,
        }
        parameters = inspect.signature(self.function).parameters.values()
        signature = types.void(*(numba_types[each.annotation] for each in parameters))
        (compiled,) = numba.jit(signature, **_OPTIONS)(self.function).overloads.values()
        cache.write(f"{self.name}-{dtype}", compiled)
        return compiled.entry_point


def kernel(function: Callable[..., None]) -> Kernel:
    """A kernel on float32 or float64."""
    return Kernel(function, (FLOAT32, FLOAT64))


def integer_kernel(function: Callable[..., None]) -> Kernel:
    """A kernel that is compiled once, for int32."""
    return Kernel(function, (INT32,))


def all_variants() -> Iterator[tuple[Kernel, DType]]:
    return ((each, dtype) for each in _KERNELS for dtype in each.dtypes)


class _Helper(CPUDispatcher):
    """Numba would compile a helper again for every constant argument, not just the `Fixed`."""

    def get_call_template(self, arguments: Sequence[Any], named: Any) -> Any:
        parameters = inspect.signature(self.py_func).parameters.values()
        general = [
            argument if parameter.annotation is Fixed else types.unliteral(argument)
            for argument, parameter in zip(arguments, parameters, strict=True)
        ]
        return super().get_call_template(general, named)


def inlined(function: Callable[..., Any]) -> Any:
    """A helper that melts into its callers, so that vectors stay in registers."""
    options = {**_OPTIONS, "no_cpython_wrapper": True, "forceinline": True}
    return _Helper(function, targetoptions=options)


def routine(function: Callable[..., Any]) -> Any:
    """A helper that is too large to copy to each place that calls it."""
    return _Helper(function, targetoptions={**_OPTIONS, "no_cpython_wrapper": True})


# Byte offsets in NumPy 2's PyArrayObject and PyArray_Descr, which its stable ABI fixes.
_HEADER = object.__basicsize__
_DATA, _DESCRIPTOR, _FLAGS = _HEADER, _HEADER + 40, _HEADER + 48
_KIND, _ITEM_SIZE = _HEADER + 8, _HEADER + 24
_CONTIGUOUS_AND_ALIGNED = 0x101


@unbox(Pointer)
def _unbox_array(pointer: Pointer, array: Any, call: Any) -> Any:
    builder, dtype = call.builder, np.dtype(str(pointer.dtype))
    address = cgutils.alloca_once(builder, call.context.get_value_type(pointer), zfill=True)
    is_unfit = cgutils.alloca_once_value(builder, cgutils.false_bit)

    def field(owner: Any, offset: int, llvm_type: Any) -> Any:
        return builder.load(cgutils.pointer_add(builder, owner, offset, llvm_type.as_pointer()))

    with builder.if_then(builder.icmp_unsigned("!=", array, call.pyapi.borrow_none())):
        descriptor, byte = field(array, _DESCRIPTOR, cgutils.voidptr_t), ir.IntType(8)
        layout = builder.and_(field(array, _FLAGS, I32), I32(_CONTIGUOUS_AND_ALIGNED))
        checks = [(layout, _CONTIGUOUS_AND_ALIGNED)]
        if pointer.dtype != types.uint32:  # Words
            checks.append((field(descriptor, _KIND, byte), ord(dtype.kind)))
            checks.append((field(descriptor, _ITEM_SIZE, I64), dtype.itemsize))
        for found, wanted in checks:
            with builder.if_then(builder.icmp_unsigned("!=", found, found.type(wanted)), False):
                call.pyapi.err_set_string("PyExc_TypeError", f"not a contiguous array of {dtype}")
                builder.store(cgutils.true_bit, is_unfit)
        builder.store(field(array, _DATA, call.context.get_value_type(pointer)), address)
    return NativeValue(builder.load(address), is_error=builder.load(is_unfit))


class _PartType(types.Type):
    def __init__(self) -> None:
        super().__init__("Part")


@register_model(_PartType)
class _PartModel(models.StructModel):
    def __init__(self, manager: Any, part: _PartType) -> None:
        super().__init__(manager, part, [("start", types.int64), ("stop", types.int64)])


make_attribute_wrapper(_PartType, "start", "start")
make_attribute_wrapper(_PartType, "stop", "stop")


@unbox(_PartType)
def _unbox_span(part_type: _PartType, span: Any, call: Any) -> Any:
    """Reads a `Span`. As the last argument, it can also let go of the GIL for the call."""
    builder, python = call.builder, call.pyapi
    start, stop, is_long = (
        python.long_as_longlong(python.tuple_getitem(span, i)) for i in range(3)
    )
    part = cgutils.create_struct_proxy(part_type)(call.context, builder)
    part.start, part.stop = start, stop
    releases = builder.icmp_unsigned("!=", is_long, I64(0))
    thread = cgutils.alloca_once(builder, cgutils.voidptr_t)
    with builder.if_then(releases):
        builder.store(python.save_thread(), thread)

    def take_the_gil_back() -> None:
        with builder.if_then(releases):
            python.restore_thread(builder.load(thread))

    return NativeValue(part._getvalue(), cleanup=take_the_gil_back)
