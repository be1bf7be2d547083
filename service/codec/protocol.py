"""Tensors as the Open Inference Protocol has them: JSON or binary, with a LoD as `x.lod0`."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import orjson

from ...ops.arrays import FLOAT32, FLOAT64, INT32, INT64, Array, DType
from ...ops.declaration import Op
from ...ops.errors import InputError, LodserveError, quote, unknown
from ...ops.lod import parse_lod
from ...ops.sizes import FREE, Shape, show
from ...ops.tensor import LoDTensor, Tensor
from ..errors import Unparsable
from ..schemas import is_array, validate
from ..schemas_v2 import InferInput, InferRequest, TensorMetadata
from ..settings import Settings
from .document import read_document
from .replies import write_array
from .source import PLAIN_DECODER, Source, Text
from .tensors import as_text, reshaped

HEADER_LENGTH = b"inference-header-content-length"
VERSION = "1"  # every model has this one
DATATYPES = {FLOAT32: "FP32", FLOAT64: "FP64", INT32: "INT32", INT64: "INT64"}

_MOST_ENVELOPES, _LONGEST_SHARED_JSON = 1024, 4096
_OFFSETS = re.compile(r"(.+)\.lod(\d{1,2})", re.DOTALL | re.ASCII)
# What clients send for the protocol's own use, beside an op's attrs.
_PROTOCOL_PARAMETERS = {"binary_data_output", "content_type", "headers", "priority", "timeout"}


class Envelope:
    """The JSON of a request, validated. Binary requests whose JSON is the same share one."""

    def __init__(self, header: Text, settings: Settings) -> None:
        document, self.source = read_document(header, settings, cut_arrays=b'"data"' in header)
        self.request = validate(InferRequest, document)
        # Set once a body has been read: its size, and each tensor's name, shape, dtype and start.
        self.body_size = -1
        self.layout: list[tuple[str, Shape, DType, int]] = []
        # By the names of a model's inputs, what `_group_with_offsets` gave.
        self.groupings: dict[tuple[str, ...], dict[str, list[str]]] = {}

    @cached_property
    def attrs(self) -> dict[str, Any]:
        attrs = {}
        for name, value in (self.request.parameters or {}).items():
            if type(value) is str and value.startswith("["):  # a parameter cannot be a list
                try:
                    value = self.source.parse(value.encode(), lambda _: 0, PLAIN_DECODER)
                except (Unparsable, UnicodeError):
                    problem = f"expected a list as JSON text, got {quote(value)}"
                    raise InputError(problem, f"parameters.{name}") from None
            if name not in _PROTOCOL_PARAMETERS:
                attrs[name] = value
        return attrs


# By a request's JSON. Validating that costs more than all else in a small binary request.
_envelopes: dict[tuple[bytes, int], Envelope] = {}


class Inference:
    """A request with its numbers read, but not yet matched to an op or a model."""

    __slots__ = ("arrays", "envelope", "request")

    def __init__(self, envelope: Envelope, arrays: dict[str, Array]) -> None:
        self.envelope, self.request, self.arrays = envelope, envelope.request, arrays

    def model_inputs(self, declared: Mapping[str, Tensor]) -> dict[str, LoDTensor]:
        for name, array in self.arrays.items():
            # MLServer's client sends a vector as a column.
            if name in declared and declared[name].ndim == 1 and array.shape[1:] == (1,):
                self.arrays[name] = array[:, 0]
        tensors = self._tensors(declared)
        for name, tensor in tensors.items():
            if name in declared and tensor.lod_level < declared[name].lod_level:
                missing = f"{name}.lod{tensor.lod_level}"
                problem = f"the input {quote(missing)} is required: the offsets, as INT64"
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

    def output_names(self, known: Collection[str]) -> list[str] | None:
        """The outputs to compute; asking for `out.lod0` is asking for `out`."""
        if not self.request.outputs:
            return None
        return [_owner(output.name, known)[0] for output in self.request.outputs]

    def reply(self, name: str, outputs: Mapping[str, LoDTensor]) -> "Answer":
        arrays = {}
        for key, tensor in outputs.items():
            arrays[key] = tensor.data
            for depth, level in enumerate(tensor.levels):
                arrays.setdefault(f"{key}.lod{depth}", level.offsets)
        all_binary = (self.request.parameters or {}).get("binary_data_output") is True
        chosen = dict.fromkeys(() if self.request.outputs else arrays, all_binary)
        for output in self.request.outputs or ():
            parameters = output.parameters or {}
            if output.name not in arrays:
                raise InputError(unknown("output", output.name, arrays), "outputs")
            _refuse_extensions(parameters, "outputs")
            is_binary = chosen[output.name] = parameters.get("binary_data", all_binary) is True
            if parameters.get("with_lod") is True and output.name in outputs:
                for depth in range(outputs[output.name].lod_level):
                    chosen[f"{output.name}.lod{depth}"] = is_binary
        head = {"model_name": name, "model_version": VERSION}
        if self.request.id is not None:
            head["id"] = self.request.id
        binary, written = [], 0
        for key, is_binary in chosen.items():
            if is_binary:
                binary.append(arrays[key])
            else:
                written += arrays[key].size
        return Answer(_write_reply(head, arrays, chosen), written, binary)

    def _tensors(self, known: Collection[str]) -> dict[str, LoDTensor]:
        key, arrays, groupings = (*known,), self.arrays, self.envelope.groupings
        if (grouping := groupings.get(key)) is None:
            grouping = groupings[key] = _group_with_offsets(arrays, known)
        tensors = {}
        for name, levels in grouping.items():
            tensors[name] = _with_lod(name, arrays[name], [arrays[each].ravel() for each in levels])
        return tensors


class Answer(NamedTuple):
    text: Iterator[bytes]
    numbers_in_text: int
    binary: list[Array]  # what follows the text


def read_inference(body: Text, header_length: bytes | None, settings: Settings) -> Inference:
    position = len(body)
    if header_length is not None:
        if not header_length.isdigit() or len(header_length) > 18 or int(header_length) > position:
            raise Unparsable(
                f"Inference-Header-Content-Length must be a number up to {len(body)}, the size of "
                f"the body; got {quote(header_length.decode('latin-1'))}"
            )
        position = int(header_length)
    if position > _LONGEST_SHARED_JSON:
        return _read_whole(
            Envelope(body if position == len(body) else body[:position], settings), body, position
        )
    header = bytes(body[:position])
    envelope = _envelopes.get(key := (header, id(settings)))
    if envelope and envelope.body_size == len(body):
        arrays = {
            name: _fit_for_kernels(np.ndarray(shape, dtype, body, start))
            for name, shape, dtype, start in envelope.layout
        }
        return Inference(envelope, arrays)
    inference = _read_whole(envelope := Envelope(header, settings), body, position)
    if all(tensor.data is None for tensor in envelope.request.inputs):
        if len(_envelopes) >= _MOST_ENVELOPES:
            _envelopes.clear()
        _envelopes[key] = envelope
    return inference


def _read_whole(envelope: Envelope, body: Text, position: int) -> Inference:
    """Read and check each tensor, from the JSON or from `position` on."""
    request, source = envelope.request, envelope.source
    arrays: dict[str, Array] = {}
    numbers = 0
    for tensor in request.inputs:
        try:
            if tensor.name in arrays:
                raise InputError("this input is given twice")
            source.check_numbers(numbers := numbers + math.prod(tensor.shape))
            envelope.layout.append((tensor.name, tuple(tensor.shape), tensor.datatype, position))
            flat, position = _read_data(tensor, body, position, source)
            arrays[tensor.name] = reshaped(flat, tuple(tensor.shape), source)
        except LodserveError as error:
            raise error.within(f"inputs.{tensor.name[:80]}") from None
    if position != len(body):
        raise Unparsable(f"{len(body) - position:,} bytes are left over after the binary tensors")
    envelope.body_size = position
    return Inference(envelope, arrays)


def tensor_metadata(tensors: Mapping[str, Tensor]) -> list[TensorMetadata]:
    described = []
    for name, tensor in tensors.items():
        shape = [-1 if size is FREE else size for size in tensor.shape]
        described.append(TensorMetadata(name=name, datatype=DATATYPES[tensor.dtype], shape=shape))
        described += [
            TensorMetadata(name=f"{name}.lod{depth}", datatype="INT64", shape=[-1])
            for depth in range(tensor.lod_level)
        ]
    return described


def _read_data(tensor: InferInput, body: Text, position: int, source: Source) -> tuple[Array, int]:
    """A tensor's numbers, and where in the body the next binary tensor starts."""
    parameters, dtype = tensor.parameters or {}, tensor.datatype
    size = parameters.get("binary_data_size")
    if size is None:
        _refuse_extensions(parameters, "parameters")
        if tensor.data is None:
            raise InputError("an input needs `data`, or the parameter binary_data_size", "data")
        numbers = tensor.data if is_array(tensor.data) else [tensor.data]
        return as_text(numbers, source).dense(dtype), position
    count = math.prod(tensor.shape)
    if tensor.data is not None:
        raise InputError("give `data` or the parameter binary_data_size, not both", "data")
    if type(size) is not int or size != count * dtype.itemsize:
        raise Unparsable(
            f"binary_data_size is {quote(size)}, but {DATATYPES[dtype]} {show(tensor.shape)} takes "
            f"{count * dtype.itemsize} bytes"
        )
    if position + size > len(body):
        raise Unparsable(
            f"the body ends {position + size - len(body):,} bytes short of this tensor's end; is "
            "Inference-Header-Content-Length right?"
        )
    return _fit_for_kernels(np.frombuffer(body, dtype, count, position)), position + size


def _fit_for_kernels(array: Array) -> Array:
    flags = array.flags
    return array if flags.aligned and flags.writeable else array.copy()


def _refuse_extensions(parameters: Iterable[str], field: str) -> None:
    for name in parameters:
        if name in ("classification", "shared_memory_region"):
            raise InputError(f"the parameter {name} is not supported", field)


def _owner(name: str, known: Collection[str]) -> tuple[str, int | None]:
    """The tensor that `name` belongs to, and which of its levels it is, if it is one."""
    if ".lod" in name and name not in known and (match := _OFFSETS.fullmatch(name)):
        return match[1], int(match[2])
    return name, None


def _group_with_offsets(
    arrays: Mapping[str, Array], known: Collection[str]
) -> dict[str, list[str]]:
    """For each tensor, the names of the arrays that hold its levels, outermost first."""
    lods: dict[str, dict[int, str]] = {}
    for name, array in arrays.items():
        owner, depth = _owner(name, known)
        if owner not in arrays:
            raise InputError(f"{quote(name)} comes without {quote(owner)}", f"inputs.{name}")
        levels = lods.setdefault(owner, {})
        if depth is not None:
            if array.dtype.kind != "i" or array.shape[1:] not in ((), (1,)):
                got = f"{DATATYPES[array.dtype]} {show(array.shape)}"
                raise InputError(f"offsets are an INT64 vector, got {got}", f"inputs.{name}")
            levels[depth] = name
    for name, levels in lods.items():
        if gaps := set(range(len(levels))) - levels.keys():
            problem = f"the levels are numbered from 0, but {name}.lod{min(gaps)} is missing"
            raise InputError(problem, f"inputs.{name}.lod{min(gaps)}")
    return {name: [levels[depth] for depth in sorted(levels)] for name, levels in lods.items()}


def _with_lod(name: str, array: Array, offsets: list[Array]) -> LoDTensor:
    if not offsets:
        return LoDTensor.trusted(array)
    if not array.ndim:
        raise InputError("a tensor with a LoD needs at least one axis", f"inputs.{name}")
    try:
        return LoDTensor.trusted(array, parse_lod(offsets, len(array)))
    except InputError as error:
        message = error.message.replace("pass them as `lengths`", "send their running sum from 0")
        raise InputError(message, f"inputs.{name}.lod") from None


def _write_reply(
    head: dict[str, str], arrays: Mapping[str, Array], chosen: Mapping[str, bool]
) -> Iterator[bytes]:
    lead = orjson.dumps(head)[:-1] + b',"outputs":['
    for name, is_binary in chosen.items():
        array = arrays[name]
        about = {"name": name, "datatype": DATATYPES[array.dtype], "shape": array.shape}
        if is_binary:
            yield lead + orjson.dumps(about | {"parameters": {"binary_data_size": array.nbytes}})
        else:
            yield b'%b%b,"data":' % (lead, orjson.dumps(about)[:-1])
            yield from write_array(array.reshape(-1))
            yield b"}"
        lead = b","
    yield b"]}"
