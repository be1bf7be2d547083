"""What a request to a model will take, and its share of a batch, from the ops' rules.

Applying every rule of a model costs more than computing one sentence does. So for small requests
the rules are applied without the values, once for each layout of shapes and offsets. A value out
of range then shows when the request runs, where it still fails alone.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ..models.executor import Forecast
from ..models.model import Model
from ..ops.batches import outermost_count
from ..ops.limits import Limits
from ..ops.tensor import LoDTensor

# The Python around each node is no arithmetic, but in a long graph it would stall the event loop.
_MOST_QUICK_NODES, _WORK_PER_NODE = 200, 300_000
_MOST_SEQUENCES, _MOST_LAYOUTS = 4, 2048


class Estimate(NamedTuple):
    outputs: tuple[str, ...]
    work: int
    peak_bytes: int
    rows: int
    is_complete: bool  # if not, sizes depend on values, and the run must keep to limits itself
    kind: Hashable = None  # equal for requests that may be joined; None if it must run alone
    shares: tuple[int, ...] = ()  # the outermost sequences, or else the rows, of each output


class _Layout(LoDTensor):
    """A tensor that shows the rules no values, as a symbolic one does."""

    __slots__ = ()

    @property
    def values(self) -> None:  # type: ignore[override]
        return None


class Estimator:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._known: WeakKeyDictionary[Model, dict[Hashable, Estimate | None]] = WeakKeyDictionary()

    def estimate(
        self, model: Model, inputs: Mapping[str, LoDTensor], outputs: Sequence[str] | None
    ) -> Estimate:
        """Refuses a request that does not fit the model, or is over a limit."""
        if (key := _layout_key(inputs, outputs)) and model.batches:
            if (known := self._known.get(model)) is None or len(known) >= _MOST_LAYOUTS:
                known = self._known[model] = {}
            if key not in known:
                known[key] = self._without_values(model, inputs, outputs)
            if remembered := known[key]:
                return remembered
        return _summary(model, model.forecast(inputs, outputs, limits=self._limits))

    def _without_values(
        self, model: Model, inputs: Mapping[str, LoDTensor], outputs: Sequence[str] | None
    ) -> Estimate | None:
        """None if the values are needed to tell the request's share of a batch."""
        layouts = {name: _Layout.trusted(each.data, each.levels) for name, each in inputs.items()}
        forecast = model.forecast(layouts, outputs, limits=self._limits)
        # An input of another dtype is converted, and the copy shows its values.
        unseen = all(type(each) is _Layout for each in forecast.inputs.values())
        return _summary(model, forecast) if unseen and forecast.joinable else None


def _layout_key(inputs: Mapping[str, LoDTensor], outputs: Sequence[str] | None) -> Hashable:
    """None for a request with so many sequences that its layout will hardly come again."""
    key: list[Hashable] = [None if outputs is None else tuple(dict.fromkeys(outputs))]
    for name, tensor in inputs.items():
        key += name, tensor.dtype, tensor.shape
        for level in tensor.levels:
            if level.count > _MOST_SEQUENCES:
                return None
            key.append(level.offsets.tobytes())
    return tuple(key)


def _summary(model: Model, forecast: Forecast) -> Estimate:
    nodes, outputs = len(model.graph.nodes), tuple(forecast.outputs)
    work = forecast.work + (_WORK_PER_NODE * nodes if nodes > _MOST_QUICK_NODES else 0)
    shapes = [tensor.shape for tensor in forecast.inputs.values()]
    rows = max((shape[0] for shape in shapes if shape), default=0)
    if not forecast.joinable:
        return Estimate(outputs, work, forecast.peak_bytes, rows, forecast.is_complete)
    kind = outputs, *(shape[1:] for shape in shapes)
    shares = tuple(map(outermost_count, forecast.outputs.values()))
    return Estimate(outputs, work, forecast.peak_bytes, rows, forecast.is_complete, kind, shares)
