"""Turns a Paddle program into one of our graphs, or says all that stands in the way."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from ....ops.dtypes import BY_NAME
from ....ops.errors import InputError, ModelError, quote
from ....ops.tensor import Constant, Tensor
from ...graph import Graph, fresh_name
from . import translations  # noqa: F401  (importing them fills the table)
from .draft import PaddleGraphBuilder, Unsupported
from .flow import check_order, reads_of, trace_demand
from .harmless import is_harmless
from .paddle_op import TABLE, PaddleOp
from .program import Operator, Program

_MAX_LISTED = 200


def translate(program: Program, load_weights: Callable[[], Mapping[str, Constant]]) -> Graph:
    unsupported = _unsupported_op_types(program)
    try:
        # A loop's variables are written in its own block.
        if not program.inner_blocks:
            check_order(program)
        translator = _Translator(program, load_weights(), unsupported)
        translator.run()
    except ModelError:
        if not unsupported:
            raise
    if unsupported:
        found = [f"{what} ({n} times)" if n > 1 else what for what, n in unsupported.items()]
        listed = "; ".join(found[:_MAX_LISTED]) + "; ..." * (len(found) > _MAX_LISTED)
        raise ModelError(f"the Paddle model uses what lodserve does not support: {listed}")
    return translator.graph()


def _unsupported_op_types(program: Program) -> Counter[str]:
    types = [operator.type for operator in program.operators]
    types += [op_type for block in program.inner_blocks for op_type in block]
    found = Counter([f"control flow, in {len(program.inner_blocks)} inner block(s)"])
    found = found if program.inner_blocks else Counter()
    known = {*TABLE, "feed", "fetch"}
    found.update(f"the op {quote(each)}" for each in sorted(types) if each not in known)
    return found


class _Translator:
    def __init__(
        self, program: Program, weights: Mapping[str, Constant], unsupported: Counter[str]
    ) -> None:
        self._program, self._unsupported = program, unsupported
        self._demand = trace_demand(program)
        self._draft = PaddleGraphBuilder(weights)
        self._values: dict[str, Tensor] = dict(weights)
        self._producers: dict[str, PaddleOp] = {}
        self._feeds: list[tuple[int, str, Tensor]] = []
        self._fetches: list[tuple[int, str, Tensor]] = []

    def run(self) -> None:
        """After a first refusal this goes on, as best it can, only to find the others."""
        for operator, wanted in self._demand.wanted.items():
            reads = reads_of(operator)
            if not all(name in self._values for name in reads):
                self._stand_in_for(operator)
                continue
            values = {name: self._values[name] for name in reads}
            producers = {name: self._producers.get(name) for name in reads}
            ragged = operator in self._demand.ragged
            step = PaddleOp(operator, self._program, self._draft, values, producers, wanted, ragged)
            self._draft.origin = step.origin
            try:
                self._take(step)
            except Unsupported as refusal:
                self._unsupported[f"{operator.type} with {refusal}"] += 1
                self._stand_in_for(operator)
            except InputError as error:
                if not self._unsupported:
                    raise ModelError(f"{step.origin}: {error.message}") from None
                self._stand_in_for(operator)

    def _take(self, step: PaddleOp) -> None:
        if step.type == "feed":
            self._feed(step)
        elif step.type == "fetch":
            value = step.input()
            name = step.attr("name", "") or step.operator.inputs["X"][0]
            self._fetches.append((step.attr("col", 0), name, value))
        elif step.type in TABLE:
            self._compute(step)
        else:
            self._stand_in_for(step.operator)

    def _feed(self, step: PaddleOp) -> None:
        for name in step.operator.writes:
            if (declared := self._program.variables.get(name)) is None:
                raise ModelError(f"the feed {quote(name)} is undefined: no tensor has that name")
            if declared.dtype not in BY_NAME:
                raise Unsupported(f"{quote(name)} of dtype {declared.dtype}")
            self._values[name] = self._declared(name, self._demand.lod_levels[name])
            self._feeds.append((step.attr("col", 0), name, self._values[name]))

    def _declared(self, name: str, least_levels: int = 0) -> Tensor:
        declared = self._program.variables[name]
        levels = max(declared.lod_level, least_levels)
        # Paddle never holds a ragged feed to its declared number of rows.
        shape = [-1, *declared.shape[1:]] if levels else declared.shape
        if len(shape) > 16 or max(shape, default=0) >= 2**31:
            raise InputError(f"no tensor can have the shape {quote(list(shape))}")
        value = Tensor.declare(declared.dtype, [max(size, -1) for size in shape], levels)
        return self._draft.sizes.identify(value)

    def _compute(self, step: PaddleOp) -> None:
        operator = step.operator
        given = TABLE[step.type].translate(step)
        results = {"Out": given} if isinstance(given, Tensor) else given
        if step.unread:
            raise Unsupported(f"the input {quote(min(step.unread))}")
        for name in sorted(step.unread_attrs):
            if not is_harmless(step.type, name, value := operator.attrs[name]):
                raise Unsupported(f"{quote(name)[1:-1]}={quote(value)}")
        if absent := step.wanted - results.keys():
            raise Unsupported(f"its output {quote(min(absent))} in use")
        for slot in sorted(step.wanted):
            names, result = operator.outputs[slot], results[slot]
            values: Sequence[Tensor] = [result] if isinstance(result, Tensor) else result
            if len(names) != len(values):
                raise InputError(f"{slot} names {len(names)} variables for {len(values)} results")
            for name, tensor in zip(names, values, strict=True):
                self._values[name], self._producers[name] = tensor, step
                self._draft.suggest_name(tensor, name[:200])

    def _stand_in_for(self, operator: Operator) -> None:
        """Go by what the graph declares of the outputs of an op that could not be translated."""
        for name in operator.writes:
            self._values.pop(name, None)
            self._producers.pop(name, None)
            with suppress(KeyError, InputError):
                self._values[name] = self._declared(name)

    def graph(self) -> Graph:
        if not self._fetches:
            raise ModelError(
                "the Paddle graph has no fetch ops, so it is no inference model; save it with "
                "save_inference_model or paddle.jit.save"
            )
        inputs = {name: value for _, name, value in sorted(self._feeds, key=lambda f: f[0])}
        if len(inputs) < len(self._feeds):
            raise ModelError("the Paddle graph feeds one variable twice")
        outputs: dict[str, Tensor] = {}
        for _, name, value in sorted(self._fetches, key=lambda fetch: fetch[0]):
            # An op may have overwritten a feed, and here one name cannot mean two values.
            if inputs.get(name, value) is not value or outputs.get(name, value) is not value:
                name = fresh_name(f"{name}.out", {*inputs, *outputs})
            outputs[name] = value
        return self._draft.finish(inputs, outputs, "fetch")
