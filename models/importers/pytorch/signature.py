"""How a module is called: which arguments are inputs or derived from one, and what it returns."""

import copy
import dataclasses
import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from ....ops.errors import InputError, ModelError, quote, unknown
from ....ops.tensor import LoDTensor
from ...builder import Input
from .values import dtype_of

_AS_RAGGED = "LoDTensor.from_sequences(sequences) or LoDTensor.from_padded(padded, lengths)"


class Signature:
    """`module` is a copy in eval mode, so that the caller's stays as it was."""

    def __init__(
        self,
        module: Any,
        inputs: Mapping[str, Any],
        lengths: Mapping[str, str],
        masks: Mapping[str, str],
        outputs: Sequence[str] | None,
    ) -> None:
        if not isinstance(module, torch.nn.Module):
            raise InputError(f"expected a torch.nn.Module, got {quote(module)}", "module")
        if isinstance(module, torch.jit.ScriptModule):
            raise InputError("give the module as it was before TorchScript compiled it", "module")
        for field, given in (("inputs", inputs), ("lengths", lengths), ("masks", masks)):
            if not isinstance(given, Mapping):
                problem = f"expected a dict by the names of forward's arguments, got {quote(given)}"
                raise InputError(problem, field)
        self.module = _copy_of(module).eval().cpu()
        self.lengths, self.masks = lengths, masks
        self.outputs = [outputs] if isinstance(outputs, str) else outputs
        self.examples = {name: self._example(name, value) for name, value in inputs.items()}
        self.ragged = [name for name, example in self.examples.items() if example.levels]
        self._check_names()
        self._check_sources()
        self.inputs = [
            Input(name, (None, *each.shape[1:]), each.dtype, each.lod_level)
            for name, each in self.examples.items()
        ]

    def call(self, module: Any, tensors: Sequence[Any]) -> dict[str, Any]:
        """The outputs by name, from a batch of one sequence for each input."""
        named = dict(zip(self.examples, tensors, strict=True))
        for name, source in self.lengths.items():
            named[name] = torch.full((1,), named[source].shape[1], dtype=torch.int64)
        for name, source in self.masks.items():
            named[name] = torch.ones(named[source].shape[:2], dtype=torch.bool)
        return self._named(module(**named))

    def _named(self, result: Any) -> dict[str, Any]:
        found = dict(_tensors_in(result, ""))
        if self.outputs is None:
            return {
                path if path[:1].isalpha() else f"output_{path}".rstrip("_"): tensor
                for path, tensor in found.items()
            }
        if self.outputs and found.keys() >= set(self.outputs):
            return {name: found[name] for name in self.outputs}
        if len(set(self.outputs)) != len(found):
            problem = f"the module returns {len(found)} tensor(s), so give as many different names"
            raise InputError(f"{problem}; got {quote(self.outputs)}", "outputs")
        return dict(zip(self.outputs, found.values(), strict=True))

    def _example(self, name: str, value: Any) -> LoDTensor:
        try:
            example = LoDTensor(value.detach().cpu() if torch.is_tensor(value) else value)
        except InputError as error:
            raise error.within(f"inputs.{name}") from None
        if example.lod_level > 1:
            raise InputError("an input may have one LoD level at most", f"inputs.{name}")
        if not example.ndim or not example.data.size:
            problem = "an example needs a first axis, for the batch, and some values to draw from"
            raise InputError(problem, f"inputs.{name}")
        weights = (each for each in self.module.parameters() if each.is_floating_point())
        if example.dtype.kind == "f" and (weight := next(weights, None)) is not None:
            return LoDTensor(example, dtype=dtype_of(weight.dtype))
        return example

    def _check_names(self) -> None:
        parameters = inspect.signature(self.module.forward).parameters.values()
        named = {p.name: p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
        fields: dict[str, str] = {}
        given = {"inputs": self.examples, "lengths": self.lengths, "masks": self.masks}
        for field, names in given.items():
            for name in names:
                if name not in named and not takes_any:
                    raise InputError(unknown("argument of forward", name, named), field)
                if fields.setdefault(name, field) != field:
                    problem = f"{quote(name)} is derived, so leave it out of `{fields[name]}`"
                    raise InputError(problem, field)
        for name, parameter in named.items():
            if name not in fields and parameter.default is parameter.empty:
                pair = {name: next(iter(self.ragged), "x")}
                raise InputError(
                    f"forward needs {quote(name)}: give an example of it, or derive it with "
                    f"lengths={pair} or masks={pair}",
                    "inputs",
                )

    def _check_sources(self) -> None:
        for field, sources in (("lengths", self.lengths), ("masks", self.masks)):
            for source in sources.values():
                if not isinstance(source, str) or source not in self.examples:
                    raise InputError(unknown("input", source, self.examples), field)
                if source not in self.ragged:
                    problem = f"it is named in `{field}`, so give it without padding: {_AS_RAGGED}"
                    raise InputError(problem, f"inputs.{source}")
        if not self.ragged:
            problem = f"give each input that has a time axis without padding: {_AS_RAGGED}"
            raise InputError(problem, "inputs")
        for name, example in self.examples.items():
            for source in self.ragged:
                counts = self.examples[source].lengths[0]
                if "len" in name and not example.levels and np.array_equal(example.data, counts):
                    problem = f"these are lengths, so derive them with lengths={ {name: source} }"
                    raise InputError(problem, f"inputs.{name}")


def _copy_of(module: Any) -> Any:
    # PyTorch refuses to copy a tensor that was computed from weights, as weight_norm leaves one.
    computed = {
        id(value): value.detach()
        for each in module.modules()
        for value in vars(each).values()
        if torch.is_tensor(value) and not value.is_leaf
    }
    try:
        return copy.deepcopy(module, computed)
    except (TypeError, RuntimeError) as error:
        raise ModelError(f"cannot copy the module to put it in eval mode: {error}") from error


def _tensors_in(result: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Each tensor of a nested result, with the keys and places that lead to it."""
    if dataclasses.is_dataclass(result) and not isinstance(result, Mapping):
        result = vars(result)
    elif hasattr(result, "_asdict"):
        result = result._asdict()
    if torch.is_tensor(result):
        yield path, result
    elif isinstance(result, Mapping | tuple | list):
        for key, part in result.items() if isinstance(result, Mapping) else enumerate(result):
            yield from _tensors_in(part, f"{path}_{key}" if path else str(key))
    elif result is not None:
        raise TypeError(f"it returns {quote(result)}, but an output must be a tensor")
