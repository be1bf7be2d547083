"""Sorts the arguments of a Python call into an op's tensors and attrs, as a local call does."""

from collections import namedtuple
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

from ...ops.declaration import Op
from ...ops.dtypes import FLOATS, as_dtype
from ...ops.errors import InputError
from ...ops.inputs import DTypeConstraint, InputSlot, as_arguments
from ...ops.tensor import LoDTensor, Tensor


@dataclass(frozen=True, slots=True)
class Signature:
    """As much of an op as it takes to send a call. Checking the call is left to the server."""

    name: str
    inputs: tuple[InputSlot, ...]
    outputs: tuple[str, ...]
    on_request: str | None = None

    @classmethod
    def declared(cls, op: Op) -> Self:
        return cls(op.name, op.inputs, op.outputs, op.on_request)

    @classmethod
    def described(cls, description: Mapping[str, Any]) -> Self:
        """From the server's description of an op that this process lacks, such as a plug-in's."""
        slots = []
        for name, about in description["inputs"].items():
            dtypes = frozenset(map(as_dtype, about["dtypes"]))
            # Inputs that take only floats agree on which; of the others nothing is said.
            constraint = DTypeConstraint(dtypes, shares_dtype=dtypes == FLOATS)
            tensor: Any = Annotated[Tensor, constraint]
            slots.append(
                InputSlot.from_annotation(name, list[tensor] if about["variadic"] else tensor)
            )
        return cls(description["name"], tuple(slots), tuple(description["outputs"]))

    def take_inputs(self, tensors: tuple[Any, ...], named: dict[str, Any]) -> dict[str, LoDTensor]:
        """Take the tensors out of a call, leaving the attrs in `named`."""
        names = [slot.name for slot in self.inputs]
        if len(tensors) > len(names):
            raise InputError(
                f"{self.name} takes at most {len(names)} tensor(s), {', '.join(names)}; "
                "give attrs by keyword"
            )
        given = [*tensors, *(named.pop(name, None) for name in names[len(tensors) :])]
        inputs: dict[str, LoDTensor] = {}
        for slot, argument in zip(self.inputs, as_arguments(self.inputs, given), strict=True):
            if slot.variadic:
                inputs |= {f"{slot.name}.{i}": each for i, each in enumerate(argument or ())}
            elif argument is not None:
                inputs[slot.name] = argument
        # A tensor under a misspelt name goes as an input, for the server to offer the right one.
        for name in [name for name, value in named.items() if isinstance(value, LoDTensor)]:
            if name in names:
                raise InputError(f"the input {name} is given twice", f"inputs.{name}")
            inputs[name] = named.pop(name)
        return inputs

    def take_outputs(self, named: dict[str, Any]) -> tuple[str, ...] | None:
        """The outputs that a call asks for; None for all that the op produces."""
        if self.on_request is None:
            return None
        return self.outputs if named.pop(self.on_request, False) else self.outputs[:1]

    def result(self, outputs: Mapping[str, LoDTensor]) -> Any:
        if len(outputs) == 1:
            return next(iter(outputs.values()))
        make: Any = namedtuple
        return make(self.name, outputs)(**outputs)
