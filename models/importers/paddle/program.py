"""A Paddle graph file as plain data: its variables, and its ops in running order."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from ....ops.errors import ModelError
from ...lfs import refuse_lfs_pointer
from .schema import ATTR_FIELDS, ProgramDesc

# Each type of element by its code: its name, and its size in bytes.
ELEMENT_TYPES = {
    0: ("bool", 1),
    1: ("int16", 2),
    2: ("int32", 4),
    3: ("int64", 8),
    4: ("float16", 2),
    5: ("float32", 4),
    6: ("float64", 8),
    20: ("uint8", 1),
    21: ("int8", 1),
    22: ("bfloat16", 2),
    23: ("complex64", 8),
    24: ("complex128", 16),
}

MAX_GRAPH_BYTES = 2**31 - 1  # protobuf's limit

_LOD_TENSOR = 7
# The tag and length of the first block, then that block's index, 0, and its parent's tag.
_OPENING = re.compile(rb"\x0a[\x80-\xff]{0,4}[\x00-\x7f]\x08\x00\x10")


@dataclass(frozen=True)
class Variable:
    """What the graph declares of a tensor. Only for feeds and weights can it be relied on."""

    dtype: str
    shape: tuple[int, ...]  # negative where free
    lod_level: int
    is_weight: bool


@dataclass(frozen=True)
class Reference:
    """An attr, or an item of one, whose value is that of a variable."""

    name: str


@dataclass(frozen=True, eq=False)
class Operator:
    """One op of a program. Slots without variables are left out."""

    type: str
    inputs: dict[str, list[str]]
    outputs: dict[str, list[str]]
    attrs: dict[str, Any]

    @property
    def reads(self) -> list[str]:
        items = [item for value in self.attrs.values() for item in as_list(value)]
        referred = [item.name for item in items if isinstance(item, Reference)]
        return [name for names in self.inputs.values() for name in names] + referred

    @property
    def writes(self) -> list[str]:
        return [name for names in self.outputs.values() for name in names]


@dataclass(frozen=True)
class Program:
    """A program's main block, and the types of the ops in any others: its control flow."""

    variables: dict[str, Variable]
    operators: list[Operator]
    inner_blocks: list[list[str]]
    major_version: int  # 3 for a JSON graph

    @property
    def is_paddle_1(self) -> bool:
        return self.major_version == 1

    @property
    def weights(self) -> dict[str, Variable]:
        """In the order of a combined file."""
        return {name: each for name, each in sorted(self.variables.items()) if each.is_weight}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def dtype_name(code: int) -> str:
    return ELEMENT_TYPES[code][0] if code in ELEMENT_TYPES else f"type {code}"


def opens_like_program(path: Path) -> bool:
    with path.open("rb") as file:
        return _OPENING.match(file.read(16)) is not None


def read_program(path: Path) -> Program:
    refuse_lfs_pointer(path)
    if not opens_like_program(path) or path.stat().st_size > MAX_GRAPH_BYTES:
        raise ModelError(
            f"{path} is not a model: expected a Paddle graph file (__model__, NAME.pdmodel or "
            "NAME.json), a model.json or an .onnx file"
        )
    try:
        message = ProgramDesc.FromString(path.read_bytes())
        main, *inner = message.blocks
        tensors = [each for each in main.vars if each.type.type == _LOD_TENSOR]
        return Program(
            {each.name.decode(): _variable(each) for each in tensors},
            [_operator(each) for each in main.ops],
            [[each.type.decode() for each in block.ops] for block in inner],
            # Development builds write version 0, but only Paddle 2 writes this table.
            2 if message.version.version >= 2_000_000 or message.HasField("op_version_map") else 1,
        )
    except (DecodeError, UnicodeDecodeError):
        raise ModelError(f"the Paddle graph {path} is truncated or corrupt") from None


def _variable(message: Any) -> Variable:
    declared = message.type.lod_tensor
    dtype, shape = dtype_name(declared.tensor.data_type), tuple(declared.tensor.dims)
    return Variable(dtype, shape, declared.lod_level, message.persistable)


def _operator(message: Any) -> Operator:
    # The op_* attrs are about training, and one of them is a whole Python traceback.
    attrs = [each for each in message.attrs if not each.name.startswith(b"op_")]
    return Operator(
        message.type.decode(),
        _slots(message.inputs),
        _slots(message.outputs),
        {each.name.decode(): _attr_value(each) for each in attrs},
    )


def _slots(messages: Any) -> dict[str, list[str]]:
    return {
        each.name.decode(): [name.decode() for name in each.variables]
        for each in messages
        if each.variables
    }


def _attr_value(message: Any) -> Any:
    """None stands for a value of a type that we do not know."""
    if (field := ATTR_FIELDS.get(message.type)) is None:
        return None

    def plain(item: Any) -> Any:
        if field.startswith("var"):
            return Reference(item.decode())
        if field.startswith("scalar"):
            return next((number for _, number in item.ListFields()), None)
        return item.decode() if isinstance(item, bytes) else item

    value = getattr(message, field)
    return [plain(item) for item in value] if field.endswith("s") else plain(value)
