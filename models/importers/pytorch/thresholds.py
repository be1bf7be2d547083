"""The numbers in a captured graph at which the module may begin to act otherwise."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch

from .capture import READS_ONLY_A_SHAPE, inputs_of, weights_of
from .lowerings import name_of

_COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge", "clamp", "sym_min", "sym_max", "truncate"}
_OF_PLACES = {"add", "sub", "div", "floor_divide", "remainder", "fmod"}


def compared_numbers(program: Any) -> set[int]:
    """Each may be a length or an id."""
    return _whole_numbers(
        argument
        for node in program.graph.nodes
        if _op(node) in _COMPARISONS
        for argument in node.args
    )


def mask_distances(program: Any) -> Iterator[tuple[Any, int]]:
    """Each time axis of a mask between steps, with each distance at which that may change."""
    weights, inputs = weights_of(program), inputs_of(program)
    for node in program.graph.nodes:
        if len(sizes := _time_sizes(node)) != 2:
            continue
        sources = _sources(node)
        if sources.isdisjoint(inputs):
            found = _whole_numbers(n for each in sources for n in _distances(each, weights))
            yield from ((size.node.expr, n) for size in sizes for n in found if n > 0)


def _distances(node: Any, weights: dict[Any, Any]) -> Iterable[Any]:
    example = node.meta["val"]
    if not torch.is_tensor(example):
        return ()
    if _time_sizes(node):
        # To add -10000 to floats hides scores, but to add it to integers moves a window.
        is_of_places = _op(node) in _OF_PLACES and not example.is_floating_point()
        return node.args if is_of_places or _op(node) in {*_COMPARISONS, "tril", "triu"} else ()
    if example.ndim > 1 and example.shape[-1] == example.shape[-2] > 1:  # a mask to cut from
        return [example.shape[-1] - 2]
    if node in weights and example.numel() == 1 and not example.is_floating_point():
        return [weights[node].item()]
    return ()


def _sources(node: Any) -> set[Any]:
    """It and the nodes whose values it is made of."""
    found, waiting = set(), [node]
    while waiting:
        if (each := waiting.pop()) not in found:
            found.add(each)
            waiting += [] if _op(each) in READS_ONLY_A_SHAPE else each.all_input_nodes
    return found


def _time_sizes(node: Any) -> list[Any]:
    sizes = example.shape if torch.is_tensor(example := node.meta.get("val")) else ()
    return [size for size in sizes if isinstance(size, torch.SymInt)]


def _op(node: Any) -> str | None:
    return name_of(node.target) if node.op == "call_function" else None


def _whole_numbers(arguments: Iterable[Any]) -> set[int]:
    numbers = (each for each in arguments if type(each) in (int, float) and abs(each) < 2**31)
    return {whole for each in numbers if each % 1 == 0 for whole in (int(each), abs(int(each)))}
