"""Running a recurrent cell over sequences.

There are two forms, and the file chooses between them as it runs. ONNX's own LSTM and GRU nodes
take a step quickly, but they insist on projecting their input, and ours is projected already.
In an inlined graph they take over the `fc` that did it; elsewhere they multiply by a permutation
matrix. A loop wastes no product, but pays for each of its nodes at every step.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from ..ops.dtypes import FLOAT32, INT64
from ..ops.primitives import Activation
from ..ops.sizes import all_known
from .checks import expect_shape, sizes
from .groups import Padded, is_nearly_full, run_in_groups, run_padded
from .levels import is_finite
from .primitives import activate, linear
from .values import Value

# One pass of a loop costs about as much time as this many multiply-adds.
_PASS_WORK = 1_500_000

# A native node adds its biases up first and in another order, and its gates have an absolute error.
# Both stay within ordinary rounding for biases and initial states up to this size.
_MODERATE = 32.0

# From a step's input and the state, the next state and the step's result.
CellStep = Callable[..., tuple[list[Value], Value]]


@dataclass(frozen=True)
class Native:
    """A cell as an ONNX node. `reordered` turns our column blocks into that node's gates."""

    op_type: str
    weight: Value
    bias: Value | None
    reordered: Callable[[Value], Value]
    activations: Sequence[Activation]
    candidate_bias: Value | None = None
    peepholes: Value | None = None
    attrs: Mapping[str, Any] = field(default_factory=dict)

    def node(self, inputs: Sequence[Value | None], width: int) -> Value:
        names = ["Affine" if each == "identity" else each.title() for each in self.activations]
        attrs = {**self.attrs, "hidden_size": width, "activations": names}
        if count := names.count("Affine"):
            attrs |= {"activation_alpha": [1.0] * count, "activation_beta": [0.0] * count}
        return self.weight.onnx.node(self.op_type, *inputs, **attrs)[0]


def run_cell(
    x: Value,
    weights: Sequence[Value],
    initial: Sequence[Value | None],
    step: CellStep,
    native: Native | None,
    reverse: bool,
    results: int = 1,
) -> Value:
    """`step`'s result for each row of `x`, which is its first `results` states side by side.

    Each state is as wide as its entry in `weights` has rows.
    """
    onnx, level, weight = x.onnx, x.levels[0], weights[0]
    initial = [
        expect_shape(state, "an initial state", (level.count, sizes(each)[0]), "[N, H]")
        for state, each in zip(initial, weights, strict=True)
    ]
    widths = [each.size(0) for each in weights]
    stepwise = _stepwise(x, step, widths, initial)
    nothing = onnx.full(onnx.vector(0, reduce(add, widths[:results])), 0, x.dtype)
    nothing = replace(nothing, declared=(0, sum(each.shape[0] for each in weights[:results])))
    if native is None or not _can_be_native(x, weight):
        return run_in_groups(level, stepwise, nothing, reverse)

    at_once = _at_once(x, native, weight.shape, initial)
    is_safe = _is_safe(x, native, initial)

    def suits_native(count: Value) -> Value:
        return is_safe if x.factors else is_safe & (count <= _PASS_WORK // weight.shape[1] ** 2)

    def either(members: Value, rows: Value) -> Value:
        suits = suits_native(members.size(0))
        return onnx.branch(suits, lambda: at_once(members, rows), lambda: stepwise(members, rows))

    # With no rows ONNX Runtime would abort.
    is_one_group = (level.total > 0) & is_nearly_full(level.count, level.longest, level.total)
    return onnx.branch(
        is_one_group & suits_native(level.count),
        lambda: run_padded(level, at_once, nothing, reverse),
        lambda: run_in_groups(level, either, nothing, reverse),
    )


def _is_safe(x: Value, native: Native, initial: Sequence[Value | None]) -> Value:
    """Whether a native node gives what the loop would.

    It may lose a NaN, and a permutation would spread one over its whole row.
    """
    onnx = x.onnx
    source, projection, bias = x.factors or (x, None, None)
    matrices = [each for each in (projection, native.weight, native.peepholes) if each is not None]
    added = (bias, native.bias, native.candidate_bias, *initial)
    excesses = (~(onnx.Abs(each) <= _MODERATE) for each in added if each is not None)
    moderate = (onnx.ReduceSum(each.cast(INT64), keepdims=0).equals(0) for each in excesses)
    # In this order a runtime works out the constant part once, when it loads the file.
    parts = _is_supported(native), is_finite(*matrices), *moderate, is_finite(source)
    return reduce(onnx.And, parts)


def _is_supported(native: Native) -> Value:
    """Whether the runtime gets one step of width 1 right, with every input and weight 0.5.

    OpenVINO ignores peepholes, and ONNX's own evaluator ignores activations. Neither says so.
    """
    onnx = native.weight.onnx
    gate, candidate, *cell = (partial(activate, act=each) for each in native.activations)

    def halves(*shape: int) -> Value:
        return onnx.constant(np.full(shape, 0.5, FLOAT32))

    half = halves(1, 1, 1)
    square = half * half
    if native.op_type == "GRU":
        inputs: list[Value | None] = [half, halves(1, 3, 1), halves(1, 3, 1)]
        expected = (1 - gate(square)) * candidate(square)
    else:
        peepholes, peep = ([], 0.0) if native.peepholes is None else ([halves(1, 3)], 0.5)
        inputs = [half, halves(1, 4, 1), halves(1, 4, 1), None, None, half, half, *peepholes]
        state = gate(half + peep * half) * (half + candidate(half))
        expected = gate(half + peep * state) * cell[0](state)
    return onnx.ReduceSum(onnx.Abs(native.node(inputs, 1) - expected), keepdims=0) < 1e-4


def _can_be_native(x: Value, weight: Value) -> bool:
    """ONNX Runtime has the nodes for float32 only, and their width is an attribute."""
    if weight.dtype != FLOAT32 or not all_known(weight.shape) or 0 in weight.shape:
        return False
    return x.factors is not None or weight.shape[1] ** 2 <= _PASS_WORK


def _stepwise(
    x: Value, step: CellStep, widths: Sequence[Value], initial: Sequence[Value | None]
) -> Padded:
    onnx = x.onnx

    def read(rows: Value) -> Value:
        """To read `x` itself would keep alive the `fc` that a native node takes over."""
        if x.factors is None:
            return x[rows]
        source, weight, bias = x.factors
        return linear(source[rows], weight, bias)

    def compute(members: Value, rows: Value) -> Value:
        def one_pass(number: Value, *state: Value) -> tuple[list[Value], list[Value]]:
            following, result = step(read(rows[number]), *state)
            return following, [result]

        state = [
            onnx.full(onnx.vector(members.size(0), width), 0, x.dtype)
            if each is None
            else each[members]
            for each, width in zip(initial, widths, strict=True)
        ]
        return onnx.loop(rows.size(0), one_pass, [each.of_rank(2) for each in state])[-1]

    return compute


def _at_once(
    x: Value, native: Native, shape: Sequence[int], initial: Sequence[Value | None]
) -> Padded:
    onnx, (width, columns) = x.onnx, shape
    numbers = onnx.arange(columns)
    identity = numbers.column.equals(numbers).cast(x.dtype)
    source, projection, added = x.factors or (x, identity, None)

    # A runtime works these out once, when it loads the file.
    weights = [
        onnx.Unsqueeze(onnx.Transpose(native.reordered(each), perm=[1, 0]), [0])
        for each in (projection, native.weight)
    ]
    zeros = onnx.full(onnx.vector(1, columns), 0, x.dtype)
    bias = sum((each for each in (added, native.bias) if each is not None), zeros)
    recurrent_bias = zeros
    if native.candidate_bias is not None:
        recurrent_bias = onnx.Pad(native.candidate_bias, [0, columns - width, 0, 0])
    weights.append(onnx.Concat(native.reordered(bias), recurrent_bias, axis=1))

    def compute(members: Value, rows: Value) -> Value:
        state = [None if each is None else onnx.Unsqueeze(each[members], [0]) for each in initial]
        peepholes = [] if native.peepholes is None else [native.peepholes]
        inputs = [source[rows], *weights, None, *state, *peepholes]
        return onnx.Squeeze(native.node(inputs, width), [1])

    return compute
