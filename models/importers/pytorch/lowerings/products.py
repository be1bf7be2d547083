"""Matrix products. Each is a contraction, and what its axes are decides how it is done."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

from ..... import ops
from .....ops.dtypes import BOOL
from .. import pairs
from ..operands import operand, value
from ..pairs import Pairs
from ..values import (
    Axis,
    Result,
    Time,
    Unsupported,
    Value,
    along,
    array_of,
    features,
    filled,
    made_by,
    move,
    time_axes,
    time_of,
    with_rows,
)
from .attention import attend
from .elementwise import apply, arithmetic, choose, compare
from .reductions import reduce, softmax
from .table import lowers

Labels = Sequence[Hashable]


def _aligned(x: Any, labels: Labels, order: Labels) -> Any:
    """With an axis for each label of `order`, of size 1 where it has none."""
    sizes = {label: size for label, size in zip(labels, x.shape, strict=True) if size != 1}
    x = pairs.reshape(x, tuple(sizes.values()))
    x = pairs.permute(x, [[*sizes].index(label) for label in order if label in sizes])
    return pairs.reshape(x, tuple(sizes.get(label, 1) for label in order))


def contract(a: Any, a_labels: Labels, b: Any, b_labels: Labels, kept: Labels) -> Any:
    """As in `einsum`: the sum of `a * b` over the labels that are not `kept`."""
    a_sizes, b_sizes = (
        {label: size for label, size in zip(labels, x.shape, strict=True) if size != 1}
        for x, labels in ((a, a_labels), (b, b_labels))
    )
    if isinstance(a, Value) and (isinstance(b, Pairs) or (a.is_constant and not b.is_constant)):
        return contract(b, b_labels, a, a_labels, kept)
    sizes: dict[Hashable, Axis] = {**a_sizes, **b_sizes}
    shared = [label for label in a_sizes if label in b_sizes and label in kept]
    left = [label for label in a_sizes if label not in b_sizes and label in kept]
    right = [label for label in b_sizes if label not in a_sizes and label in kept]
    inner = [label for label in sizes if label not in kept]

    def shape(*groups: Labels) -> tuple[Axis, ...]:
        return tuple(sizes[label] for group in groups for label in group)

    def width(labels: Labels) -> int:
        return math.prod(features(shape(labels)))

    def spread(x: Any, labels: Labels, *groups: Labels) -> Any:
        order = [label for group in groups for label in group]
        return pairs.broadcast(_aligned(x, labels, order), shape(order))

    b, order = value(b), [*shared, *left, *right]
    result: Value | Pairs
    if isinstance(a, Pairs):
        query = [label for label in left if isinstance(sizes[label], Time)]
        heads = [label for label in (*shared, *left) if label not in query]
        if len(query) != 1 or len(inner) != 1 or time_axes(shape(right)):
            raise Unsupported("it reads a tensor with two time axes, but not as attention does")
        weights = spread(a, a_labels, heads, query, inner)
        result = attend(weights, spread(b, b_labels, heads, inner, right))
        order = [*heads, *query, *right]
    elif len(time_axes(shape(order))) == 2:
        both = spread(a, a_labels, order, inner), spread(b, b_labels, order, inner)
        result = Pairs("product", shape(order), both)
    elif b.is_constant and not shared and not time_axes(shape(inner, right)):
        x = filled(spread(a, a_labels, left, inner)).tensor
        weight = array_of(spread(b, b_labels, inner, right)).reshape(width(inner), width(right))
        rows = with_rows(x, *[width(left)] * (width(left) > 1), width(inner))
        result = Value.of(ops.fc(rows, weight), shape(order))
    elif time_axes(shape(inner)) or width(left) == 1 or width(right) == 1:
        # In the order of the larger, so that it need not be transposed.
        order = [*(sizes if width(left) >= width(right) else {**b_sizes, **a_sizes})]
        product = apply("multiply", _aligned(a, a_labels, order), _aligned(b, b_labels, order))
        result = reduce("sum", product, [order.index(label) for label in inner])
    else:
        time = time_of(shape(order))
        tensors = []
        for x, labels, groups in ((a, a_labels, (left, inner)), (b, b_labels, (inner, right))):
            whole = filled(spread(x, labels, shared, *groups))
            tensor = with_rows(whole.tensor, width(shared), *map(width, groups))
            tensors.append(along(tensor, time) if time and not whole.is_constant else tensor)
        result = Value.of(ops.matmul(*tensors), shape(order))
    return _aligned(result, order, kept)


@lowers("matmul", "mm", "bmm")
def matmul(_: Any, a: Any, b: Any) -> Any:
    a, b = operand(a), operand(b)
    stacks = [[*range(2 - len(x.shape), 0)] for x in (a, b)]
    rows, columns = ["row"] * (len(a.shape) > 1), ["column"] * (len(b.shape) > 1)
    kept = [*max(stacks, key=len), *rows, *columns]
    return contract(a, [*stacks[0], *rows, "inner"], b, [*stacks[1], "inner", *columns], kept)


@lowers("linear")
def _linear(out: Result, x: Any, weight: Any, bias: Any = None) -> Any:
    weight = value(weight)
    product = matmul(out, x, pairs.permute(weight, range(len(weight.shape))[::-1]))
    if bias is None:
        return product
    call = made_by(value(product).tensor, ops.fc)
    if call and value(bias).is_constant and value(bias).shape == out.shape[-1:]:
        tensor = ops.fc(call.inputs["x"], call.inputs["weight"], array_of(value(bias)))
        return Value.of(tensor, out.shape)
    return apply("add", product, bias)


@lowers("addmm", "baddbmm")
def _add_product(out: Result, x: Any, a: Any, b: Any, beta: float = 1, alpha: float = 1) -> Any:
    product = arithmetic("multiply", out.dtype, matmul(out, a, b), alpha)
    return apply("add", product, arithmetic("multiply", out.dtype, x, beta)) if beta else product


@lowers("einsum")
def _einsum(out: Result, equation: str, tensors: Sequence[Any], **_: Any) -> Any:
    terms, arrow, wanted = equation.replace(" ", "").partition("->")
    operands = [operand(each) for each in tensors]
    labels = [_labels(*each) for each in zip(terms.split(","), operands, strict=True)]
    if not arrow:
        once = sorted(each for each in terms if each.isalpha() and terms.count(each) == 1)
        wanted = "..." * ("..." in terms) + "".join(once)
    if any(len(set(each)) < len(each) for each in labels):
        raise Unsupported("it takes a diagonal")
    final = _labels(wanted, out)
    if len(operands) == 1:
        operands, labels = [*operands, value(operands[0].dtype.type(1))], [*labels, []]
    result, held = operands[0], labels[0]
    for place in range(1, len(operands)):
        later = {*final, *(label for each in labels[place + 1 :] for label in each)}
        kept = [label for label in dict.fromkeys([*held, *labels[place]]) if label in later]
        kept = final if place == len(operands) - 1 else kept
        result, held = contract(result, held, operands[place], labels[place], kept), kept
    return result


def _labels(term: str, x: Any) -> list[Hashable]:
    before, _, after = term.partition("...")
    return [*before, *range(len(before) + len(after) - len(x.shape), 0), *after]


@lowers("scaled_dot_product_attention")
def _attention(
    out: Result,
    query: Any,
    key: Any,
    x: Any,
    attn_mask: Any = None,
    dropout_p: float = 0,
    _is_causal: bool = False,  # never true: a decomposition writes that mask out
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    query, key, x = value(query), value(key), value(x)
    if dropout_p:
        raise Unsupported("it drops out in eval mode too")
    if enable_gqa:
        key, x = (_with_heads(each, query.shape[-3]) for each in (key, x))
    scores = matmul(out, query, move(key, -1, -2))
    scale = features(query.shape)[-1] ** -0.5 if scale is None else scale
    scores = arithmetic("multiply", out.dtype, scores, scale)
    if attn_mask is not None and (attn_mask := operand(attn_mask)).dtype == BOOL:
        scores = choose(out.dtype, attn_mask, scores, -math.inf)
    elif attn_mask is not None:
        scores = arithmetic("add", out.dtype, scores, attn_mask)
    weights = softmax(out, scores, -1)
    if isinstance(weights, Value) and attn_mask is not None and value(attn_mask).number is None:
        weights = choose(out.dtype, compare("equal", weights, weights), weights, 0)
    return matmul(out, weights, x)


def _with_heads(x: Value, heads: Any) -> Value:
    """Each head repeated for its group."""
    outer, (own, *inner) = x.shape[:-3], x.shape[-3:]
    spaced = pairs.reshape(x, (*outer, own, 1, *inner))
    grouped = pairs.broadcast(spaced, (*outer, own, heads // own, *inner))
    return value(pairs.reshape(grouped, (*outer, heads, *inner)))
