"""Takes Python out of calls that come again and again.

A function is run once on traced sizes and arrays. What it asks of the sizes, and which
kernels it calls, go on a tape. The tape then serves any batch for which the answers are the same.
"""

from collections.abc import Sequence

from ...backend import ONLY_VIEWS, Backend, TracedFunction
from ...tensor import LoDTensor, Tensor
from .recorder import Recorder
from .tape import Declined, Tape

__all__ = ["Tapes", "recording_obstacle"]

_MAX_TAPES = 6


class Tapes:
    """Runs a function, from a tape if one fits. Safe to share between threads."""

    __slots__ = ("_backend", "_declared", "_function", "_is_batchable", "_recordings_left", "tapes")

    def __init__(
        self,
        backend: Backend,
        function: TracedFunction,
        declared: Sequence[Tensor],
        is_batchable: bool = False,
    ) -> None:
        self._is_batchable = is_batchable
        self._backend, self._function, self._declared = backend, function, declared
        self._recordings_left: int | None = None  # a call that comes only once is not worth one
        self.tapes: list[Tape] = []

    def run(self, tensors: Sequence[LoDTensor]) -> list[LoDTensor]:
        for tape in self.tapes:
            if isinstance(played := tape.play(tensors, self.run), list):
                return played
            if played is Declined.SLOWER:
                return self._function(self._backend, tensors)
        results = self._function(self._backend, tensors)
        if self._recordings_left is None:
            self._recordings_left = _MAX_TAPES
        elif self._recordings_left > 0 and (not self.tapes or all(t.data.size for t in tensors)):
            # An empty input is recorded as if it had rows, and would give the same tape again.
            self._recordings_left -= 1
            recorder = Recorder(self._declared, tensors)
            if recorder.record(self._function) is None and not recorder.only_makes_views:
                self.tapes.append(recorder.tape(self._is_batchable))
        return results


def recording_obstacle(function: TracedFunction, declared: Sequence[Tensor]) -> str | None:
    recorder = Recorder(declared, declared)
    return recorder.record(function) or (ONLY_VIEWS if recorder.only_makes_views else None)
