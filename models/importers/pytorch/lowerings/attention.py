"""Reads a softmax of pairs as `sequence_attention`.

The scores are taken apart into a sum. Products of a query and a key, and terms of a key alone,
become columns of the queries and keys. Terms of the two places become the op's `causal`, `window`
and `relative_bias`. A term of the query alone changes no softmax.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from ..... import ops
from .....ops.dtypes import BOOL, DType
from .. import pairs
from ..operands import value
from ..pairs import Pairs
from ..values import (
    Time,
    Unsupported,
    Value,
    broadcast,
    cast,
    features,
    filled,
    matrix,
    reshape,
    resized,
    with_rows,
)
from .elementwise import apply, arithmetic, choose, compare
from .reductions import reduce

_HIDING = -1e4  # a score this low has no weight beside any usual one
_LOWEST = -1e30  # stands for minus infinity, which a product would turn into NaN
_QUERY, _KEY = 1, 2  # axes of the scores, `[heads, queries, keys]`


def attend(weights: Pairs, x: Value) -> Value:
    """`weights @ x`, for `[heads..., queries, keys]` and `[heads..., keys, width...]`."""
    *outer, query, key = weights.shape
    heads = math.prod(features(outer))
    shape = (*outer, query, *x.shape[len(outer) + 1 :])
    x = reshape(x, (heads, key, math.prod(features(x.shape)) // heads))
    return reshape(_attend(pairs.reshape(weights, (heads, query, key)), x), shape)


def _attend(weights: Pairs, x: Value) -> Value:
    if weights.op == "softmax" and weights.by_second:
        scores = _Scores(weights.shape, x.dtype)
        scores.add(weights.operands[0], value(1))
        return scores.attend(x)
    # Weights that are scaled or masked after the softmax.
    first, *others = weights.operands or [None]
    factors = [each for each in weights.operands if isinstance(each, Value)]
    inner = [each for each in weights.operands if isinstance(each, Pairs)]
    if (
        weights.op == "where"
        and len(inner) == 1
        and inner[0] is not first
        and not factors[1].number
    ):
        factors = [choose(x.dtype, first, *(each is inner[0] for each in others))]
    elif weights.op != "multiply" or not factors:
        raise Unsupported("it sums pairs of steps, whose weights are not a softmax of the keys")
    if _varies_along(factors[0], _KEY):
        return _attend(inner[0], arithmetic("multiply", x.dtype, x, _column(factors[0], _KEY)))
    return value(arithmetic("multiply", x.dtype, _attend(inner[0], x), _column(factors[0], _QUERY)))


def _varies_along(x: Value, axis: int) -> bool:
    return isinstance(x.stored[axis], Time)


def _column(x: Value, axis: int) -> Value:
    """`[heads, steps, width]` of what varies along the time axis `axis` at most."""
    other = _QUERY + _KEY - axis
    narrow = Value(x.tensor, resized(x.shape, other, 1), x.stored)
    return reshape(narrow, (x.shape[0], x.shape[axis], math.prod(features(x.shape[3:]))))


class _Scores:
    def __init__(self, shape: Any, dtype: DType) -> None:
        self.shape, self.dtype = shape, dtype
        self.products: list[tuple[Value, Value, Value]] = []  # query, key and a factor
        self.by_key: Any = cast(value(0), dtype)
        self.tables: list[list[Any]] = []
        self.hidden_queries: list[Value] = []
        self.fill = -math.inf  # the last score that was put in hidden places
        self.fills_tables = False

    def add(self, x: Value | Pairs, factor: Value) -> None:
        if isinstance(x, Value):
            if _varies_along(x, _KEY):
                term = arithmetic("multiply", self.dtype, x, factor)
                self.by_key = value(apply("add", self.by_key, term))
            return
        plain = [each for each in x.operands if isinstance(each, Value)]
        if x.op == "product":
            first, second = x.operands
            swapped = _varies_along(first, _KEY) or _varies_along(second, _QUERY)
            query, key = (second, first) if swapped else (first, second)
            self.products.append((_column(query, _QUERY), _column(key, _KEY), factor))
        elif x.op == "table" and factor.number is not None:
            self.tables.append([each.double() * factor.number for each in _distinct(x)])
        elif x.op == "subtract" and _is_one(x.operands[0]) and _hides(factor):
            self._hide(x.operands[1], False, factor.number)
        elif x.op == "multiply" and (scores := _beside_zeros_and_ones(x)):
            self.add(scores, factor)
        elif x.op in ("add", "subtract"):
            self.add(x.operands[0], factor)
            sign = 1 if x.op == "add" else -1
            self.add(x.operands[1], arithmetic("multiply", self.dtype, factor, sign))
        elif x.op == "multiply" and len(plain) == 2:
            query, key = plain[::-1] if _varies_along(plain[0], _KEY) else plain
            self.products.append((_column(query, _QUERY), _column(key, _KEY), factor))
        elif plain and (x.op == "multiply" or (x.op == "divide" and plain[0] is x.operands[1])):
            inner = next(each for each in x.operands if each is not plain[0])
            self.add(inner, value(arithmetic(x.op, self.dtype, factor, plain[0])))
        elif x.op == "where" and (fills := [each for each in x.operands[1:] if _hides(each)]):
            condition, if_true, if_false = x.operands
            self.add(if_false if fills[0] is if_true else if_true, factor)
            self._hide(condition, fills[0] is if_true, fills[0].number)
        else:
            raise Unsupported(f"its scores go through {x.op}, but may only be scaled and masked")

    def _hide(self, condition: Any, when: bool, fill: float) -> None:
        self.fill = fill
        for part, holds in _alternatives(condition, when):
            if isinstance(part, Pairs):
                hidden = [(each != 0) == holds for each in _distinct(part)]
                self.tables.append([torch.where(each, -math.inf, 0.0) for each in hidden])
                self.fills_tables |= math.isfinite(fill)
                continue
            part = cast(part, BOOL) if holds else apply("logical_not", cast(part, BOOL))
            if _varies_along(part, _KEY):
                lowest = _LOWEST if math.isfinite(fill) else -math.inf
                self.by_key = choose(self.dtype, part, lowest, self.by_key)
            elif part.number is not False:
                self.hidden_queries.append(_column(part, _QUERY))

    def attend(self, x: Value) -> Value:
        heads, query_time, _ = self.shape
        queries, keys, scale = self._columns()
        columns = [x]
        if has_bias := self.by_key.number != 0:
            bias = _column(broadcast(self.by_key, self.shape), _KEY)
            queries.append(broadcast(cast(value(1 / scale), self.dtype), (heads, query_time, 1)))
            keys.append(arithmetic("maximum", self.dtype, bias, _LOWEST))
            # One more column tells which rows had nothing but hidden keys to attend to.
            limit = _LOWEST if self.fills_tables else -math.inf
            columns.append(cast(compare("less_equal", bias, limit), self.dtype))
        tensor = ops.sequence_attention(
            *map(_side_by_side, (queries, keys, columns)),
            num_heads=heads,
            scale=scale,
            **_by_places(self.tables, heads, self.dtype),
        )
        (width,) = features(x.shape[2:])
        blank = self.hidden_queries
        if has_bias:
            tensor = with_rows(tensor, heads, width + 1)
            share = ops.slice(tensor, axes=[2], starts=[width], ends=[width + 1])
            blank = [*blank, compare("greater", Value.of(share, (heads, query_time, 1)), 0.5)]
            tensor = ops.slice(tensor, axes=[2], starts=[0], ends=[width])
        result = Value.of(tensor, (heads, query_time, width))
        is_even = math.isfinite(self.fill) and (self.fills_tables or self.hidden_queries)
        for rows in blank:
            result = choose(self.dtype, rows, reduce("mean", x, [1]) if is_even else 0, result)
        return result

    def _columns(self) -> tuple[list[Value], list[Value], float]:
        """Of the queries and of the keys, and the scale that is left for the op."""
        heads, query_time, key_time = self.shape
        if not self.products:
            zero = cast(value(0), self.dtype)
            return (
                [broadcast(zero, (heads, query_time, 1))],
                [broadcast(zero, (heads, key_time, 1))],
                1.0,
            )
        scale = self.products[0][2].number or 1.0
        queries, keys = [], []
        for query, key, factor in self.products:
            factor = broadcast(arithmetic("divide", self.dtype, factor, scale), self.shape)
            if _varies_along(factor, _KEY):
                key = apply("multiply", key, _column(factor, _KEY))
            else:
                query = apply("multiply", query, _column(factor, _QUERY))
            queries.append(query)
            keys.append(key)
        return queries, keys, float(scale)


def _distinct(table: Pairs) -> list[Any]:
    """Its samples, with one head if the others only repeat it."""
    is_shared = all(not each.stride(0) or not each.numel() for each in table.samples)
    return [each[:1] if is_shared else each for each in table.samples]


def _hides(x: Any) -> bool:
    return isinstance(x, Value) and x.number is not None and x.number <= _HIDING


def _is_one(x: Any) -> bool:
    return isinstance(x, Value) and x.number == 1


def _beside_zeros_and_ones(x: Pairs) -> Any:
    """The scores in `scores * mask`. The check refuses the module unless it hides the zeros too."""
    for mask, scores in (x.operands, x.operands[::-1]):
        is_table = isinstance(mask, Pairs) and mask.op == "table" and isinstance(scores, Pairs)
        if is_table and all(((each == 0) | (each == 1)).all() for each in mask.samples):
            return scores
    return None


def _alternatives(x: Any, holds: bool) -> Iterator[tuple[Any, bool]]:
    """Tables and values, of which one is as given wherever the mask `x` is as `holds` says."""
    if isinstance(x, Value) or x.op == "table":
        yield x, holds
    elif x.op == "logical_not":
        yield from _alternatives(x.operands[0], not holds)
    elif x.op in ("equal", "not_equal", "greater") and getattr(x.operands[1], "number", None) == 0:
        yield from _alternatives(x.operands[0], holds != (x.op == "equal"))
    elif x.op in (("logical_or",) if holds else ("logical_and", "multiply")):
        for each in x.operands:
            yield from _alternatives(each, holds)
    else:
        raise Unsupported(f"its mask depends on pairs of steps, through {x.op}")


def _side_by_side(parts: list[Value]) -> Any:
    """`[rows, heads * width]`, where each head has its columns of each part."""
    if len(parts) == 1:
        return matrix(parts[0])
    tensors = [with_rows(filled(each).tensor, *features(each.shape)) for each in parts]
    return ops.flatten(ops.concat(tensors, axis=2), start_axis=1)


def _by_places(tables: list[list[Any]], heads: int, dtype: DType) -> dict[str, Any]:
    """The arguments of `sequence_attention` that give the sum of `tables` in every case."""
    samples: list[Any] = [sum(each) for each in zip(*tables, strict=True)]
    samples = [torch.where(each <= _HIDING, -math.inf, each) for each in samples if each.numel()]
    if not samples:
        return {}
    # The scores by distance, from the first column and the first row.
    before = max(samples, key=lambda each: each.shape[1])[:, :, 0].flip(1)
    after = max(samples, key=lambda each: each.shape[2])[:, 0, 1:]
    line, middle = torch.cat([before, after], 1), before.shape[1] - 1
    for each in samples:
        distances = torch.arange(each.shape[2]) - torch.arange(each.shape[1])[:, None]
        if not torch.allclose(line[:, middle + distances], each, atol=1e-6):
            raise Unsupported("its mask or bias depends on more than the distance between steps")
    distances = torch.arange(line.shape[1]) - middle
    seen = distances[line.isfinite().any(0)]
    causal = bool(seen.max() <= 0) and after.numel() > 0
    reach = int(seen.abs().max())
    window = reach if reach < max(middle, 0 if causal else after.shape[1]) else None
    found: dict[str, Any] = {"causal": causal, "window": window}
    used = (distances.abs() <= reach) & ((distances <= 0) | (not causal))
    line, distances = line[:, used].clamp(min=_LOWEST), distances[used]
    changes = (line[:, 1:] != line[:, :-1]).any(0)
    if changes.any():
        radius = int(torch.maximum(distances[1:], -distances[:-1])[changes].max())
        if window is None and 2 * radius > reach:  # buckets of distances grow wider
            raise Unsupported(
                f"its bias keeps changing with the distance between steps, up to {radius}; "
                "if that ends, give an example that is longer than the last change"
            )
        places = (torch.arange(-radius, radius + 1) - distances[0]).clamp(0, len(distances) - 1)
        bias = line[:, places].expand(heads, -1)
        found["relative_bias"] = np.ascontiguousarray(bias.T.numpy(), dtype)
    return found
