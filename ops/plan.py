"""What an op's rule returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .arrays import Array
from .lod import Levels
from .sizes import differ, show
from .tensor import LoDTensor, Tensor

if TYPE_CHECKING:
    from .backend import Backend


@dataclass(slots=True)
class Plan:
    """What a call will give, worked out before any value is computed, and how to compute it.

    Attributes:
        outputs: The dtype, shape and LoD of the output, or a tuple with one for each declared
            output and None for any that these attributes do not produce.
        run: Computes the output's array, or a tuple of them, on a back end. An output whose
            size or LoD depends on values comes as a `LoDTensor`.
        apart: Whether joining two batches along axis 0 joins their results the same way, so that
            a server may batch requests. True assumes that all inputs but the weights are joined;
            a function is told the names of those that are.
        batch_wide: Outputs that are not `apart` even so, such as a row number in the whole batch.
        measured: Inputs of which only the shape of a row is read. That is the same for all the
            requests of a batch, so they count as weights.
        run_first: A cheaper `run` for a caller who wants only the first output.
        prepare: Packs weights when a model loads, if they are constants.
        work: The multiply-adds needed beyond reading the inputs and writing the outputs.
        table: An input of which only the rows that go into the output are read.
    """

    outputs: Tensor | tuple[Tensor | None, ...]
    run: Callable[["Backend"], Any]
    apart: bool | Callable[[set[str]], bool] = False
    batch_wide: tuple[str, ...] = ()
    run_first: Callable[["Backend"], Any] | None = None
    prepare: Callable[["Backend"], object] | None = None
    work: Callable[[], int] | None = None
    table: Tensor | None = None
    measured: tuple[str, ...] = ()

    @property
    def results(self) -> tuple[Tensor | None, ...]:
        """`outputs`, always as a tuple."""
        return self.outputs if isinstance(self.outputs, tuple) else (self.outputs,)

    def compute(self, backend: "Backend", first_only: bool = False) -> list[LoDTensor]:
        """Run on inputs that are on the back end. Gives the outputs that exist, in order."""
        outputs = self.outputs
        if not isinstance(outputs, tuple):
            return [_checked_result(self.run(backend), outputs, backend)]
        if first_only and self.run_first and outputs[0]:
            return [_checked_result(self.run_first(backend), outputs[0], backend)]
        expected = [output for output in outputs if output is not None]
        arrays = self.run(backend)
        arrays = arrays if len(expected) > 1 else (arrays,)
        return [_checked_result(*pair, backend) for pair in zip(arrays, expected, strict=True)]


def _checked_result(result: Any, inferred: Tensor, backend: "Backend") -> LoDTensor:
    """Hold a result to its rule: the next op's kernel will trust what the rule said."""
    levels: Levels = inferred.levels
    if type(result) is not np.ndarray or not result.flags.c_contiguous:
        if isinstance(result, LoDTensor):
            result, levels = result.data, result.levels
        elif isinstance(result, np.generic) or not result.flags.c_contiguous:
            result = backend.xp.array(result, order="C")
    shape = result.shape
    if result.dtype != inferred.dtype or (
        shape != inferred.shape and differ(shape, inferred.shape)
    ):
        raise RuntimeError(
            f"an op computed {result.dtype}{show(shape)}, but its rule said {inferred}"
        )
    return LoDTensor.trusted(result, levels)


def data_of(optional: Tensor | None) -> Array | None:
    return None if optional is None else optional.data
