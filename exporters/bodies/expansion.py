"""Repeating rows and sequences."""

from ..builder import Builder
from ..levels import Level
from ..tracing import onnx_body
from ..values import Value


@onnx_body("sequence_expand")
def sequence_expand(onnx: Builder, x: Value, y: Value, *, ref_level: int) -> Value:
    repeats = _repeats(x, y.levels[ref_level])
    if not x.levels:
        return repeats.spread(x)
    copies = Level.from_lengths(repeats.spread(x.levels[0].lengths))
    return x[copies.count_from(repeats.spread(x.levels[0].starts))].with_levels(copies)


@onnx_body("sequence_expand_grad")
def sequence_expand_grad(
    onnx: Builder, x: Value, y: Value, out_grad: Value, *, ref_level: int
) -> Value:
    copies = repeats = _repeats(x, y.levels[ref_level])
    grad = onnx.Flatten(out_grad)
    if x.levels:
        # The copies of a row lie one unit's length apart, from the first copy of its unit.
        units = x.levels[0]
        copies = Level.from_lengths(units.spread(repeats.lengths))
        firsts = units.count_from(Level.from_lengths(units.lengths * repeats.lengths).starts)
        strides = copies.spread(units.spread(units.lengths))
        grad = grad[copies.spread(firsts) + copies.count_from(0) * strides]
    fits = out_grad.size(0).equals(copies.total)
    grad = grad.provided(fits, "out_grad must have the rows of sequence_expand's result")
    return copies.sum(grad).reshape(onnx.Shape(x))


@onnx_body("sequence_expand_as")
def sequence_expand_as(onnx: Builder, x: Value, y: Value) -> Value:
    return _repeats(x.with_levels(), y.levels[0]).spread(x)


def _repeats(x: Value, level: Level) -> Level:
    units = x.levels[0].count if x.levels else x.size(0)
    problem = "x must have a row or a sequence for each sequence of y"
    return Level(level.offsets.provided(units.equals(level.count), problem))
