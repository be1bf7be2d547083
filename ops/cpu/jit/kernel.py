"""The decorators that make kernels and their helpers."""

import inspect
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any, ClassVar

import numba
import numpy as np
from numba import types
from numba.core.compiler import CompileResult
from numba.core.registry import CPUDispatcher, cpu_target
from numba.extending import overload

from ...arrays import TracedArray
from ...dtypes import FLOAT32, FLOAT64, INT8, INT32, DType
from ...waiting import KernelNotReady, may_wait
from . import cache
from .emitter import Pointer
from .parameters import Fixed, Weights, signature_of

_OPTIONS = {"nopython": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

_KERNELS: list["Kernel"] = []
_in_use: list[Any] = []  # machine code lives only as long as its CompileResult
compiling = threading.Lock()


class Kernel(dict[DType, Callable[..., Any]]):
    """A function's machine code for each dtype, compiled or read from disk on first use.

    On a tape, one that returns an int tells with any but 0 that it has failed.
    """

    # A server sets this, to have kernels compiled outside its process.
    request: ClassVar[Callable[["Kernel", DType], Future[None]] | None] = None

    def __init__(self, function: Callable[..., Any], dtypes: Sequence[DType]) -> None:
        self.function, self.dtypes, self.name = function, dtypes, function.__name__
        self.number = len(_KERNELS)
        self._addresses: dict[DType, int] = {}
        _KERNELS.append(self)

    def address(self, dtype: DType) -> int:
        """Where the machine code starts, for `call_kernel`."""
        self[dtype]
        return self._addresses[dtype]

    def checked(self, dtype: DType, arguments: Sequence[Any]) -> tuple[Any, ...]:
        """Arguments for `call_kernel`, which unlike a call from Python checks nothing itself."""
        checked = []
        for argument, wanted in zip(
            arguments, signature_of(self.function, dtype).args, strict=True
        ):
            if isinstance(wanted, Pointer) and argument is not None:
                is_contiguous = (
                    isinstance(argument, np.ndarray | TracedArray) and argument.flags.c_contiguous
                )
                if not is_contiguous or str(wanted.dtype) not in ("uint32", argument.dtype.name):
                    raise TypeError(f"not a contiguous array of {wanted.dtype}")
            checked.append(float(argument) if wanted == types.float64 else argument)
        return tuple(checked)

    def key(self, dtype: DType) -> str:
        return f"{self.name}-{dtype}"

    def is_compiled(self, dtype: DType) -> bool:
        """It loads nothing, since each kernel that is loaded takes a megabyte."""
        return dtype in self or cache.read(self.key(dtype)) is not None

    def is_ready(self, dtype: DType) -> bool:
        """Whether the code can be had without compiling. If so, it is loaded."""
        with compiling:
            if dtype not in self and (code := cache.read(self.key(dtype))):
                self._keep(dtype, _load(code))
        return dtype in self

    def expect(self, dtype: DType) -> None:
        """Say that a call may come, so that a server can have the code by then."""
        if Kernel.request and dtype not in self:
            Kernel.request(self, dtype)

    def __missing__(self, dtype: DType) -> Callable[..., Any]:
        if Kernel.request and not self.is_compiled(dtype):
            compiled = Kernel.request(self, dtype)
            if not (compiled.done() or may_wait.get()):
                raise KernelNotReady(compiled)
            compiled.result()
        elif not self.is_ready(dtype):
            self.compile_here(dtype)
        return self[dtype]

    def compile_here(self, dtype: DType) -> None:
        with compiling:
            if dtype not in self:
                compiled = self._compile(dtype)
                cache.write(self.key(dtype), _dump(compiled))
                self._keep(dtype, compiled)

    def machine_code(self, dtype: DType) -> bytes:
        """For another process to `install`."""
        return _dump(self._compile(dtype))

    def install(self, dtype: DType, code: bytes) -> None:
        with compiling:
            cache.write(self.key(dtype), code)
            self._keep(dtype, _load(code))

    def _compile(self, dtype: DType) -> Any:
        dispatcher = numba.jit(signature_of(self.function, dtype), **_OPTIONS)(self.function)
        _in_use.extend(dispatcher.overloads.values())
        return _in_use[-1]

    def _keep(self, dtype: DType, compiled: Any) -> None:
        symbol = compiled.fndesc.llvm_func_name
        self._addresses[dtype] = compiled.library.get_pointer_to_function(symbol)
        self[dtype] = compiled.entry_point


def _dump(compiled: Any) -> bytes:
    return numba.core.serialize.dumps(compiled._reduce())


def _load(code: bytes) -> Any:
    _in_use.append(CompileResult._rebuild(cpu_target.target_context, *pickle.loads(code)))
    return _in_use[-1]


def kernel(function: Callable[..., Any]) -> Kernel:
    """A kernel on float32 or float64; and if it takes `Weights`, on int8 ones too."""
    has_weights = Weights in function.__annotations__.values()
    return Kernel(function, (FLOAT32, FLOAT64, INT8) if has_weights else (FLOAT32, FLOAT64))


def integer_kernel(function: Callable[..., Any]) -> Kernel:
    """A kernel that is compiled once, for int32."""
    return Kernel(function, (INT32,))


def kernel_for(*dtypes: DType) -> Callable[[Callable[..., Any]], Kernel]:
    """A kernel whose `Numbers` may have any of these dtypes."""
    return lambda function: Kernel(function, dtypes)


def built_in_kernels() -> list[Kernel]:
    """Those that have the same number in every process."""
    package = __package__.rpartition(".")[0]
    return [each for each in _KERNELS if each.function.__module__.startswith(package)]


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


def chosen_by_type(choose: Callable[..., Any]) -> Any:
    """A helper for which `choose`, given the types of its arguments, names an inlined one."""
    options = {"error_model": "numpy", "_nrt": False, "forceinline": True}
    overload(choose, options, strict=False)(lambda *given: choose(*given).py_func)
    return choose
