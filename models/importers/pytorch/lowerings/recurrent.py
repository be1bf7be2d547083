"""Recurrent layers, and packing."""

from collections.abc import Sequence
from typing import Any

from ..... import ops
from .... import layers
from ..operands import OfLengths, value
from ..values import (
    Result,
    Time,
    Unsupported,
    Value,
    array_of,
    as_sequences,
    features,
    filled,
    for_each_sequence,
    from_sequences,
    matrix,
    resized,
    with_rows,
)
from .indexing import steps_between
from .table import lowers


@lowers("recurrent")
def _recurrent(
    out: Result, x: Any, first: Sequence[Any], weights: Sequence[Any], kind: str, both: bool
) -> list[Value]:
    """`x` is `[steps, batch, width]`, and a state `[passes, batch, width]`."""
    x, states = value(x), [value(each) for each in first]
    if isinstance(x.shape[1], Time) and not isinstance(x.shape[0], Time):
        return _within_steps(out, x, states, weights, kind, both)
    if x.shape[1] != 1:
        raise Unsupported("it runs over several parts of a sequence, as a batch")
    passes, _, hidden_size = features(states[-1].shape)
    count = len(weights) // passes
    stems = ["weight_ih", "weight_hh", *["bias_ih", "bias_hh"] * (count > 3), "weight_hr"][:count]
    suffixes = ["", "_reverse"][: 1 + both]
    depth = passes // len(suffixes)
    names = [f"{stem}_l{n}{suffix}" for n in range(depth) for suffix in suffixes for stem in stems]
    options: dict[str, Any] = {
        "bidirectional": both,
        "weights": {name: array_of(value(each)) for name, each in zip(names, weights, strict=True)},
    }
    if "weight_hr" in stems:
        options["proj_size"] = states[0].shape[2]
    if kind.startswith("rnn_"):
        options["nonlinearity"] = kind.removeprefix("rnn_")
    rows = as_sequences(x, 0, x.tensor)
    layer = getattr(layers, kind.partition("_")[0].upper())(
        rows.shape[1], hidden_size, depth, **options
    )
    given = [
        with_rows(for_each_sequence(matrix(each), rows), passes, features(each.shape)[2])
        for each in states
        if any(state.number != 0 for state in states)
    ]
    hidden, *last = layer(rows, *given, return_state=True)
    finals = [Value.of(tensor, state.shape) for tensor, state in zip(last, states, strict=True)]
    return [from_sequences(hidden, out.shape, 0), *finals]


def _within_steps(out: Result, x: Value, states: Sequence[Value], *settings: Any) -> list[Value]:
    """Each step is a sequence of its own, as a word is one of characters."""

    def dense(each: Value) -> Value:
        tensor = each.tensor if each.number is not None else ops.drop_lod(filled(each).tensor)
        stored = each.stored if each.number is not None else resized(each.shape, 1, 1)
        return Value(tensor, resized(each.shape, 1, 1), stored)

    inner = Result(resized(out.shape, 1, 1), out.dtype)
    return [
        Value.of(ops.lod_reset(each.tensor, filled(x).tensor), resized(each.shape, 1, x.shape[1]))
        for each in _recurrent(inner, dense(x), [*map(dense, states)], *settings)
    ]


@lowers("pack")
def _pack(out: Result, x: Any, lengths: Any, _: bool) -> Value:
    x = value(x)
    time = out.shape[0]
    is_whole = isinstance(lengths, OfLengths) and isinstance(time, Time) and time is x.shape[0]
    if is_whole and lengths.offset_from(time) == 0:
        return value(x)
    if time == x.shape[0]:
        raise Unsupported("its lengths are not those of the sequences that it packs")
    return Value.of(steps_between(as_sequences(x, 0, x.tensor), 0, lengths), out.shape)
