"""The back end: the primitives, with the compiling of their kernels and with tapes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..backend import CompiledFunction, Progress, TracedFunction
from ..dtypes import INT32, DType
from ..tensor import Tensor
from .jit.compiler import start_compiler
from .jit.kernel import Kernel, all_variants
from .jit.machine import USES_TAPES
from .kernels import Primitives, json_numbers, rows
from .tapes import Tapes, recording_obstacle
from .tapes.interpreter import play

# For reading a request and playing a tape. Each is small.
_ALWAYS_NEEDED = (
    json_numbers.read_array,
    play,
    rows.count_strays,
    rows.count_differences,
    rows.place_columns,
)


class CpuBackend(Primitives):
    work_per_second = 3e10

    def warm_up(self, progress: Progress | None = None) -> None:
        missing = _missing()
        for done, (kernel, dtype) in enumerate(missing):
            if progress:
                progress(f"{kernel.name} ({dtype})", done, len(missing))
            kernel[dtype]

    @contextmanager
    def warming_up(self, progress: Progress | None = None) -> Iterator[None]:
        if not _missing():
            for kernel in _ALWAYS_NEEDED:
                kernel[INT32]
            yield
            return
        compiler = start_compiler()
        compiler.progress = progress
        try:
            for kernel in _ALWAYS_NEEDED:
                kernel.expect(INT32)
            yield
            compiler.wait()
        finally:
            compiler.progress = None

    def warm_up_in_background(self) -> None:
        # `warming_up` has started the compiler if any is missing, and a look reads the whole cache.
        if Kernel.request and (missing := _missing()):
            start_compiler().compile_in_background(missing)

    def tape_obstacle(self, function: TracedFunction, inputs: Sequence[Tensor]) -> str | None:
        return recording_obstacle(function, inputs) if USES_TAPES else "LODSERVE_TAPES is 0"

    def compile(
        self, function: TracedFunction, inputs: Sequence[Tensor], is_batchable: bool = False
    ) -> CompiledFunction:
        if not USES_TAPES:
            return super().compile(function, inputs, is_batchable)
        return Tapes(self, function, inputs, is_batchable).run


def _missing() -> list[tuple[Kernel, DType]]:
    """The kernels that must be compiled: those for float64 and int8 last."""
    missing = [(each, dtype) for each, dtype in all_variants() if not each.is_compiled(dtype)]
    return sorted(missing, key=lambda variant: variant[1].itemsize != 4)
