"""Follows, during capture, what each tensor is made of, so that Python may read a length from one.

A tensor that is made from the inputs' values is marked. One that holds a single length is given
that length's symbol, which `item`, `int`, `if` and indexing then get in place of an unknown.
"""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

_TOKEN = 2**40  # far from any size, and from the largest int64
_READERS = torch.Tensor.item, torch.Tensor.tolist, torch.Tensor.__int__, torch.Tensor.__bool__
_SAME_NUMBER = {
    *("max", "min", "sum", "all", "any", "cpu", "to", "long", "int", "clone", "detach", "getitem"),
    *("view", "reshape", "squeeze", "unsqueeze", "unbind"),
}
_ARITHMETIC = {"add", "sub", "mul", "floordiv", "eq", "ne", "lt", "le", "gt", "ge"}


class FixedLength(Exception):
    """A call made the length of an input a constant."""


class _Length(torch.SymInt):
    """`int()` must give a plain int, so it gives one that later calls exchange for the symbol."""

    def __init__(self, symbol: Any, token: int) -> None:
        super().__init__(symbol.node)
        self.symbol, self.token = symbol, token

    def __int__(self) -> int:
        return self.token


class Tracking(torch.overrides.TorchFunctionMode):
    def __init__(self, inputs: Any, stand_ins: Mapping[Any, Callable[..., Any]]) -> None:
        super().__init__()
        _note(inputs, reads_values=True)
        self._stand_ins = stand_ins
        self._sizes = [n for each in inputs for n in each.shape if isinstance(n, torch.SymInt)]
        self._lengths: list[_Length] = []

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "").strip("_")
        args, kwargs = tree_map(self._symbol_for, (args, kwargs or {}))
        is_of_values = any(map(reads_values, tree_leaves((args, kwargs))))
        if func in _READERS and not is_of_values:
            return self._read(func, args[0])
        if func is torch.Tensor.__getitem__:
            args = args[0], tree_map(_as_index, args[1])
        result = self._stand_ins.get(func, func)(*args, **kwargs)
        if any(size.node.expr.is_number for size in self._sizes):
            raise FixedLength(name)
        if is_of_values:
            _note(result, reads_values=True)
        elif torch.is_tensor(result) or name == "unbind":
            _note(result, number=_number_of_result(name, args, kwargs, result))
        return result

    def _read(self, reader: Any, x: Any) -> Any:
        number = _number(x)
        if reader is torch.Tensor.__bool__:
            return bool(x if number is None else number)
        if reader is torch.Tensor.tolist and x.ndim:
            return tree_map(self._length, x.tolist() if number is None or x.ndim > 1 else [number])
        if reader is torch.Tensor.__int__:
            return int(self._length(x.long().item() if number is None else number))
        return self._length(x.item() if number is None else number)

    def _length(self, number: Any) -> Any:
        if not isinstance(number, torch.SymInt):
            return number
        self._lengths.append(_Length(number, (len(self._lengths) + 1) * _TOKEN))
        return self._lengths[-1]

    def _symbol_for(self, argument: Any) -> Any:
        if isinstance(argument, slice):
            return slice(*map(self._symbol_for, (argument.start, argument.stop, argument.step)))
        place = round(argument / _TOKEN) if type(argument) is int else 0
        if 0 < place <= len(self._lengths):
            return self._lengths[place - 1].symbol + (argument - place * _TOKEN)
        return argument.symbol if isinstance(argument, _Length) else argument


def reads_values(tensor: Any) -> bool:
    return torch.is_tensor(tensor) and "reads_values" in vars(tensor)


def _note(tensors: Any, **facts: Any) -> None:
    for tensor in filter(torch.is_tensor, tree_leaves(tensors)):
        vars(tensor).update(facts)


def _number(x: Any) -> Any:
    if torch.is_tensor(x):
        return vars(x).get("number")
    return x if isinstance(x, int | torch.SymInt) else None


def _number_of_result(name: str, args: Any, kwargs: Any, result: Any) -> Any:
    first = tree_leaves(result)[0]
    if first.is_floating_point() or any(type(size) is not int or size != 1 for size in first.shape):
        return None
    numbers = [*map(_number, args)]
    if name == "full" and len(args) == 2:
        return numbers[1]
    if name in _SAME_NUMBER and not any(map(torch.is_tensor, args[1:])):
        return numbers[0]
    if (
        name in _ARITHMETIC
        and len(args) == 2
        and not kwargs
        and all(n is not None for n in numbers)
    ):
        return getattr(operator, name)(*numbers)
    return None


def _as_index(part: Any) -> Any:
    if isinstance(part, slice):
        return slice(*map(_as_index, (part.start, part.stop, part.step)))
    is_scalar = torch.is_tensor(part) and not part.ndim and part.dtype != torch.bool
    return _number(part) if is_scalar and _number(part) is not None else part
