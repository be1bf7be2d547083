"""Reads Paddle 3's JSON graph into the program that Paddle 2 would have saved."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ....ops.errors import InputError, ModelError, quote
from ...json_rules import parse_json_file
from ...lfs import refuse_lfs_pointer
from .json_names import SPELLINGS, Spelling
from .json_schema import Document, Op, Parameter, Tagged, Value
from .program import MAX_GRAPH_BYTES, Operator, Program, Reference, Variable

_DIALECTS = {"0": "builtin", "1": "pd_op", "2": "cf"}
_LIST_OPS = ("0.combine", "0.split", "0.slice")
_NOTES = ("place", "struct_name")
_DTYPES = {
    "0.t_bool": "bool",
    "0.t_i8": "int8",
    "0.t_ui8": "uint8",
    "0.t_i16": "int16",
    "0.t_i32": "int32",
    "0.t_i64": "int64",
    "0.t_bf16": "bfloat16",
    "0.t_f16": "float16",
    "0.t_f32": "float32",
    "0.t_f64": "float64",
}
# A list is written once, but counts for each op that reads it.
_MAX_READS = 10**6


def read_json_program(path: Path) -> Program:
    refuse_lfs_pointer(path)
    if path.stat().st_size > MAX_GRAPH_BYTES:
        raise ModelError(f"{path} is too large to be a Paddle graph")
    try:
        document = Document.model_validate(parse_json_file(path.read_bytes(), path))
    except InputError as error:
        raise ModelError(error.message) from None
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))[:200] or "its top"
        raise ModelError(
            f"{path} is no Paddle graph that lodserve can read: at {place}: {first['msg']}"
        ) from None
    reader = _Reader()
    try:
        for op in document.program.regions[0].blocks[0].ops:
            reader.read(op)
    except InputError as error:
        raise ModelError(f"the Paddle graph {path} is corrupt: {error.message}") from None
    return Program(reader.variables, reader.operators, reader.inner_blocks, major_version=3)


class _Reader:
    """Values are numbered. Each stands here for the names of its tensors: one, or a list's."""

    def __init__(self) -> None:
        self.variables: dict[str, Variable] = {}
        self.operators: list[Operator] = []
        self.inner_blocks: list[list[str]] = []
        self._names: dict[int, list[str]] = {}
        self._reads = 0

    def read(self, op: Op | Parameter) -> None:
        if isinstance(op, Parameter):
            self._define(op.result, str(op.attrs[3]), is_weight=bool(op.flags[0]))
            return
        operands = [self._look_up(each) for each in op.operands]
        attrs = {each.name: each.content.value for each in op.attrs if each.name not in _NOTES}
        if op.type in _LIST_OPS:
            self._regroup(op, [name for names in operands for name in names], attrs.get("index"))
            return
        spelling = _spelling(op)
        inputs: dict[str, list[str]] = {}
        for place, names in enumerate(operands):
            slot = _slot(spelling.operands, place)
            if names and slot[0] == "@":
                attrs[slot[1:]] = [*map(Reference, names)]
            elif names and slot != "_":
                inputs[slot] = names
        name = attrs.get("name") if spelling.type == "feed" else None
        outputs = {
            _slot(spelling.results, place): self._define(result, name and str(name))
            for place, result in enumerate(op.results)
        }
        if op.type == "1.assign_value_" and op.operands and outputs:  # it writes in place
            self._names[op.operands[0].number] = outputs["Out"]
        attrs = {spelling.renamed.get(key, key): value for key, value in attrs.items()}
        attrs.update(spelling.implied)
        outputs = {slot: names for slot, names in outputs.items() if names}
        self.operators.append(Operator(spelling.type, inputs, outputs, attrs))
        self._note_blocks(op)

    def _look_up(self, operand: Value) -> list[str]:
        if operand.number == 0:  # an optional operand that is absent
            return []
        if (names := self._names.get(operand.number)) is None:
            raise InputError(f"the value %{operand.number} is read before any op gives it")
        self._reads += len(names)
        if self._reads > _MAX_READS:
            raise InputError(f"its ops have more than {_MAX_READS:,} operands")
        return names

    def _regroup(self, op: Op, names: list[str], index: Any) -> None:
        groups = [names] if op.type == "0.combine" else [[name] for name in names]
        if op.type == "0.slice":
            groups = [group for place, group in enumerate(groups) if place == index]
        if len(groups) != len(op.results):
            raise InputError(f"{op.type} has {len(op.results)} result(s) for {len(groups)}")
        self._names.update(zip((each.number for each in op.results), groups, strict=True))

    def _define(self, result: Value, name: str | None = None, is_weight: bool = False) -> list[str]:
        name = name or f"%{result.number}"
        types = {name: result.type}
        if result.type and result.type.kind == "0.t_vec" and isinstance(result.type.data, list):
            items = [each if isinstance(each, Tagged) else None for each in result.type.data]
            types = {f"{name}.{place}": each for place, each in enumerate(items)}
        for each, declared in types.items() if result.number else ():
            if each in self.variables:
                raise InputError(f"{quote(each)} is defined twice")
            self.variables[each] = _variable(declared, is_weight)
        self._names[result.number] = list(types) if result.number else []
        return self._names[result.number]

    def _note_blocks(self, op: Op) -> None:
        for region in op.regions:
            inner = [each for each in region.blocks[0].ops if isinstance(each, Op)]
            self.inner_blocks.append([_spelling(e).type for e in inner if e.type not in _LIST_OPS])
            for each in inner:
                self._note_blocks(each)


def _spelling(op: Op) -> Spelling:
    """A type that we do not know keeps its dialect, as Paddle 2 may mean another op by its name."""
    dialect, _, name = op.type.partition(".")
    if dialect == "1" and name in SPELLINGS:
        return SPELLINGS[name]
    return Spelling(f"{_DIALECTS.get(dialect, dialect)}.{name}", [], [], {}, {})


def _slot(names: list[str], place: int) -> str:
    return names[place] if place < len(names) else f"number {place}"


def _variable(declared: Tagged | None, is_weight: bool) -> Variable:
    match declared:
        case Tagged(kind="0.t_dtensor", data=[Tagged(kind=element), list(sizes), *_]):
            shape = tuple(size for size in sizes if isinstance(size, int))
            return Variable(_DTYPES.get(element, quote(element)), shape, 0, is_weight)
    return Variable("no tensor", (), 0, is_weight)
