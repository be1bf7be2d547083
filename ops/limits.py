"""Bounds on memory and work, applied to a plan before anything is allocated."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .errors import LimitError
from .plan import Plan
from .sizes import is_free
from .tensor import Tensor

# Moving one number through memory takes about as long as this many multiply-adds in a product.
WORK_PER_NUMBER = 16


@dataclass(frozen=True, slots=True)
class Limits:
    """The most that one call of an op or a model may take."""

    max_tensor_bytes: float = math.inf  # of outputs and intermediates alive at one time
    max_work: float = math.inf  # in multiply-adds


class Budget:
    """Adds up what a call takes, and raises `LimitError` as soon as that passes a limit."""

    __slots__ = ("_limits", "live_bytes", "peak_bytes", "work")

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.live_bytes = self.peak_bytes = self.work = 0

    def admit(self, inputs: Iterable[Tensor]) -> None:
        """Refuse an input such as shape [10**12, 0], which holds nothing but costs a step a row."""
        for tensor in inputs:
            if 0 in tensor.shape:
                self._check_bytes(footprint(tensor), "an input")

    def admit_sizes(self, name: str, tensors: Iterable[Tensor]) -> None:
        """Refuse any tensor that is over the limit by itself, and count nothing."""
        for tensor in tensors:
            self._check_bytes(footprint(tensor), name)

    def charge(
        self, name: str, plan: Plan, inputs: Sequence[Tensor], outputs: Iterable[Tensor]
    ) -> None:
        """Count the op `name`. Sizes that depend on values count only once they are known."""
        numbers = 0
        for tensor in inputs:
            if tensor is not plan.table:
                numbers += _extent(tensor)
        for tensor in outputs:
            numbers += (extent := _extent(tensor))
            self.live_bytes += extent * tensor.dtype.itemsize
        self._check_bytes(self.live_bytes, name)
        self.peak_bytes = max(self.peak_bytes, self.live_bytes)
        self.work += numbers * WORK_PER_NUMBER
        if plan.work and all(tensor.is_sized for tensor in inputs):
            self.work += plan.work()
        if self.work > self._limits.max_work:
            raise LimitError(
                f"{name} brings the work to {self.work:,} multiply-adds, over the limit of "
                f"{self._limits.max_work:,.0f}",
                limit="max_work",
            )

    def release(self, tensor: Tensor) -> None:
        """An output that was charged is no longer needed."""
        self.live_bytes = max(self.live_bytes - footprint(tensor), 0)

    def _check_bytes(self, needed: int, name: str) -> None:
        if needed > self._limits.max_tensor_bytes:
            raise LimitError(
                f"{name} needs {needed:,} bytes of tensors, over the limit of "
                f"{self._limits.max_tensor_bytes:,.0f}",
                limit="max_tensor_bytes",
            )


def footprint(tensor: Tensor) -> int:
    return _extent(tensor) * tensor.dtype.itemsize


def _extent(tensor: Tensor) -> int:
    """The numbers in a tensor, with an empty axis counted as 1: its other axes still cost."""
    if is_free(size := math.prod(tensor.shape)):
        return 0
    return size or math.prod(each or 1 for each in tensor.shape)
