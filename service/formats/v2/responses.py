"""Writes an inference response, as JSON with binary tensors after it, and a model's metadata."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import orjson

from ....models.optional import OptionalInput
from ....ops.arrays import Array
from ....ops.dtypes import NAMES
from ....ops.errors import InputError, quote, unknown
from ....ops.offset_names import offsets_name
from ....ops.sizes import is_free
from ....ops.tensor import LoDTensor, Tensor
from ..json.write import write_array
from .schemas import VERSION, InferRequest, InputMetadata, OutputParameters, TensorMetadata

_NO_PARAMETERS = OutputParameters.model_validate({})


class V2Response(NamedTuple):
    text: Iterator[bytes]
    binary: list[Array]  # what follows the text


def write_response(
    request: InferRequest, name: str, outputs: Mapping[str, LoDTensor]
) -> V2Response:
    arrays = {}
    for key, tensor in outputs.items():
        arrays[key] = tensor.data
        for depth, level in enumerate(tensor.levels):
            if (offsets := offsets_name(key, depth)) in outputs:
                problem = f"{quote(offsets)} is both an output and the offsets of {quote(key)}"
                raise InputError(f"{problem}; rename it, or call /v1", "outputs")
            arrays[offsets] = level.offsets
    all_binary = (request.parameters or {}).get("binary_data_output") is True
    chosen = dict.fromkeys(() if request.outputs else arrays, all_binary)  # whether each is binary
    for output in request.outputs or ():
        parameters = output.parameters or _NO_PARAMETERS
        if output.name not in arrays:
            raise InputError(unknown("output", output.name, arrays), "outputs")
        is_binary = all_binary if parameters.binary_data is None else parameters.binary_data
        chosen[output.name] = is_binary
        if parameters.with_lod and output.name in outputs:
            for depth in range(outputs[output.name].lod_level):
                chosen[offsets_name(output.name, depth)] = is_binary
    head = {"model_name": name, "model_version": VERSION}
    if request.id is not None:
        head["id"] = request.id
    binary = [arrays[key] for key, is_binary in chosen.items() if is_binary]
    return V2Response(_write_text(head, arrays, chosen), binary)


def _write_text(
    head: dict[str, str], arrays: Mapping[str, Array], chosen: Mapping[str, bool]
) -> Iterator[bytes]:
    lead = orjson.dumps(head)[:-1] + b',"outputs":['
    for name, is_binary in chosen.items():
        array = arrays[name]
        about = {"name": name, "datatype": NAMES[array.dtype].protocol, "shape": array.shape}
        if is_binary:
            yield lead + orjson.dumps(about | {"parameters": {"binary_data_size": array.nbytes}})
        else:
            yield b'%b%b,"data":' % (lead, orjson.dumps(about)[:-1])
            yield from write_array(array.reshape(-1))
            yield b"}"
        lead = b","
    yield b"]}"


def tensor_metadata(tensors: Mapping[str, Tensor]) -> list[TensorMetadata]:
    described = []
    for name, tensor in tensors.items():
        shape = [-1 if is_free(size) else size for size in tensor.shape]
        datatype = NAMES[tensor.dtype].protocol
        described.append(TensorMetadata(name=name, datatype=datatype, shape=shape))
        described += [
            TensorMetadata(name=offsets_name(name, depth), datatype="INT64", shape=[-1])
            for depth in range(tensor.lod_level)
        ]
    return described


def input_metadata(inputs: Mapping[str, Tensor]) -> list[InputMetadata]:
    return [
        InputMetadata(**dict(part), optional=isinstance(declared, OptionalInput) or None)
        for name, declared in inputs.items()
        for part in tensor_metadata({name: declared})
    ]
