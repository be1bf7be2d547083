"""Reads an inference request: its JSON header, and its tensors in or after that."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ....models.optional import OptionalInput
from ....ops.arrays import Array, with_plain_booleans
from ....ops.declaration import Op
from ....ops.dtypes import NAMES
from ....ops.errors import InputError, LodserveError, quote
from ....ops.lod import PASS_AS_LENGTHS, parse_lod
from ....ops.offset_names import offsets_name, parse_offsets_name
from ....ops.sizes import show
from ....ops.tensor import LoDTensor, Tensor
from ...errors import BadRequest
from ..json.arrays import as_array_text, is_array
from ..json.body import PLAIN_DECODER, Body, JSONBody, ParseLimits
from ..json.document import read_document
from ..tensors import reshaped
from ..validation import validate
from . import PROTOCOL_PARAMETERS
from .schemas import InferInput, InferRequest


def _header_size(body: Body, stated: str | None) -> int:
    """The bytes of JSON before the binary tensors, from Inference-Header-Content-Length."""
    if stated is None:
        return len(body)
    if not stated.isdecimal() or len(stated) > 18 or int(stated) > len(body):
        raise BadRequest(
            f"Inference-Header-Content-Length must be a number up to {len(body)}, the size of "
            f"the body; got {quote(stated)}"
        )
    return int(stated)


class V2Request:
    """A request with its numbers read, but not yet matched to an op or a model."""

    def __init__(self, body: Body, header_length: str | None, limits: ParseLimits) -> None:
        position = _header_size(body, header_length)
        text = body if position == len(body) else body[:position]
        document, self._json = read_document(text, limits, split_arrays=b'"data"' in text)
        self.header = validate(InferRequest, document)
        self._arrays: dict[str, Array] = {}
        numbers = 0
        for tensor in self.header.inputs:
            try:
                if tensor.name in self._arrays:
                    raise InputError("this input is given twice")
                self._json.check_numbers(numbers := numbers + math.prod(tensor.shape))
                flat, position = _read_data(tensor, body, position, self._json)
                self._arrays[tensor.name] = reshaped(flat, tuple(tensor.shape), self._json)
            except LodserveError as error:
                raise error.within(f"inputs.{tensor.name[:80]}") from None
        if position != len(body):
            raise BadRequest(
                f"{len(body) - position:,} bytes are left over after the binary tensors"
            )

    def model_inputs(self, declared: Mapping[str, Tensor]) -> dict[str, LoDTensor]:
        for name in self.attrs(()):
            problem = f"a model takes no attrs, so the parameter {quote(name)} would have no effect"
            raise InputError(problem, f"parameters.{name[:80]}")
        tensors = self._tensors(declared)
        for name, tensor in tensors.items():
            if name in declared and tensor.lod_level < declared[name].lod_level:
                missing = offsets_name(name, tensor.lod_level)
                problem = f"the input {quote(missing)} is required: the offsets, as INT64"
                if isinstance(declared[name], OptionalInput):
                    problem += f"; or leave out {quote(name)} too"
                raise InputError(problem, f"inputs.{missing}")
        return tensors

    def op_inputs(self, op: Op) -> dict[str, Any]:
        """The inputs, with `x.0`, `x.1` and so on gathered into the list `x`."""
        tensors: dict[str, Any] = self._tensors(())
        for slot in op.inputs:
            if not slot.variadic:
                continue
            if slot.name in tensors:
                problem = f"{slot.name} is a list: send it as {slot.name}.0, {slot.name}.1, ..."
                raise InputError(problem, f"inputs.{slot.name}")
            items: list[LoDTensor] = []
            while f"{slot.name}.{len(items)}" in tensors:
                items.append(tensors.pop(f"{slot.name}.{len(items)}"))
                tensors[slot.name] = items
        return tensors

    def attrs(self, known: Collection[str]) -> dict[str, Any]:
        """The parameters that are not the protocol's. `attrs.NAME` is never the protocol's."""
        attrs = {}
        for name, value in (self.header.parameters or {}).items():
            if name in PROTOCOL_PARAMETERS:
                if name in known:
                    problem = f"{name} is both the protocol's and an attr; send it as attrs.{name}"
                    raise InputError(problem, f"parameters.{name}")
                continue
            if type(value) is str and value.startswith("["):  # a parameter cannot be a list
                try:
                    value = self._json.parse(value.encode(), lambda _: 0, PLAIN_DECODER)
                except (BadRequest, UnicodeError):
                    problem = f"expected a list as JSON text, got {quote(value)}"
                    raise InputError(problem, f"parameters.{name}") from None
            if (attr := name.removeprefix("attrs.")) in attrs:
                raise InputError("this attr is given twice", f"parameters.{name}")
            attrs[attr] = value
        return attrs

    def output_names(self, known: Collection[str]) -> list[str] | None:
        """The outputs to compute; asking for `out.lod0` is asking for `out`."""
        return [_owner(each.name, known)[0] for each in self.header.outputs or ()] or None

    def _tensors(self, known: Collection[str]) -> dict[str, LoDTensor]:
        lods: dict[str, dict[int, Array]] = {}
        for name, array in self._arrays.items():
            owner, depth = _owner(name, known)
            if owner not in self._arrays:
                raise InputError(f"{quote(name)} comes without {quote(owner)}", f"inputs.{name}")
            levels = lods.setdefault(owner, {})
            if depth is not None:
                if array.dtype.kind != "i" or array.shape[1:] not in ((), (1,)):
                    got = f"{NAMES[array.dtype].protocol} {show(array.shape)}"
                    raise InputError(f"offsets are an INT64 vector, got {got}", f"inputs.{name}")
                levels[depth] = array.ravel()
        return {name: _with_lod(name, self._arrays[name], levels) for name, levels in lods.items()}


def _owner(name: str, known: Collection[str]) -> tuple[str, int | None]:
    """The tensor that `name` belongs to, and which of its levels it is, if it is one."""
    return (name not in known and parse_offsets_name(name)) or (name, None)


def _with_lod(name: str, array: Array, levels: Mapping[int, Array]) -> LoDTensor:
    if not levels:
        return LoDTensor.trusted(array)
    if not array.ndim:
        raise InputError("a tensor with a LoD needs at least one axis", f"inputs.{name}")
    try:
        offsets = [levels[depth] for depth in range(len(levels))]
        return LoDTensor.trusted(array, parse_lod(offsets, len(array)))
    except KeyError as gap:
        missing = offsets_name(name, gap.args[0])
        problem = f"the levels are numbered from 0, but {missing} is missing"
        raise InputError(problem, f"inputs.{missing}") from None
    except InputError as error:
        message = error.message.replace(PASS_AS_LENGTHS, "send their running sum from 0")
        raise InputError(message, f"inputs.{name}.lod") from None


def _read_data(tensor: InferInput, body: Body, position: int, text: JSONBody) -> tuple[Array, int]:
    """A tensor's numbers, and where in the body the next binary tensor starts."""
    dtype, size = tensor.datatype, tensor.parameters.binary_data_size if tensor.parameters else None
    if size is None:
        if tensor.data is None:
            raise InputError("an input needs `data`, or the parameter binary_data_size", "data")
        numbers = tensor.data if is_array(tensor.data) else [tensor.data]
        return as_array_text(numbers, text).dense(dtype), position
    count = math.prod(tensor.shape)
    if tensor.data is not None:
        raise InputError("give `data` or the parameter binary_data_size, not both", "data")
    if type(size) is not int or size != count * dtype.itemsize:
        raise BadRequest(
            f"binary_data_size is {quote(size)}, but {NAMES[dtype].protocol} {show(tensor.shape)} "
            f"takes {count * dtype.itemsize} bytes"
        )
    if position + size > len(body):
        raise BadRequest(
            f"the body ends {position + size - len(body):,} bytes short of this tensor's end; is "
            "Inference-Header-Content-Length right?"
        )
    array = with_plain_booleans(np.frombuffer(body, dtype, count, position))
    flags = array.flags
    return array if flags.aligned and flags.writeable else array.copy(), position + size
