"""Weights as ONNX initializers: in the message or, past its size limit, in a file beside it."""

import hashlib
import math
import os
from collections import Counter
from collections.abc import Mapping
from io import BufferedReader
from pathlib import Path

import numpy as np
from onnx import ModelProto, TensorProto, helper

from ..models.lfs import refuse_lfs_pointer
from ..models.weights_file import stored_bytes
from ..ops.arrays import MAX_RANK, Array
from ..ops.dtypes import WEIGHT_DTYPES, DType
from ..ops.errors import ModelError, quote
from ..ops.sizes import show
from .wire import Span, serialized

_DTYPES: dict[int, DType] = {helper.np_dtype_to_tensor_dtype(each): each for each in WEIGHT_DTYPES}
_PAGE = 4096  # external tensors start on a page, so that a runtime can map them
_SMALL = 1024  # bytes; shape inference reads the values of small tensors, so they stay inside
_DIGEST_DIGITS = 12


def add_weights(model: ModelProto, weights: Mapping[str, Array]) -> None:
    for name, array in weights.items():
        _initializer(model, name, array).raw_data = bytes(stored_bytes(array))


def write_with_weights(model: ModelProto, weights: Mapping[str, Array], path: Path) -> None:
    """Write the model as `add_weights` would make it, without a copy of them."""
    tensors = ((_tensor(name, array), stored_bytes(array)) for name, array in weights.items())
    with path.open("wb") as file:
        file.writelines(serialized(model, tensors))


def add_external_weights(model: ModelProto, weights: Mapping[str, Array], path: Path) -> Path:
    """Write the data file of a model that is to be saved at `path`, and give its path."""
    add_weights(model, {name: each for name, each in weights.items() if each.nbytes < _SMALL})
    large = {name: each for name, each in weights.items() if each.nbytes >= _SMALL}
    unnamed, digest, offsets = path.with_name(f"{path.name}.data"), hashlib.sha256(), {}
    with unnamed.open("wb") as file:
        for name, array in large.items():
            offsets[name] = file.seek(-file.tell() % _PAGE, os.SEEK_CUR)
            file.write(content := stored_bytes(array))
            digest.update(f"{offsets[name]}:".encode())
            digest.update(content)
    data = unnamed.rename(path.with_name(f"{path.name}.{digest.hexdigest()[:_DIGEST_DIGITS]}.data"))
    for name, array in large.items():
        tensor = _initializer(model, name, array)
        tensor.data_location = TensorProto.EXTERNAL
        place = {"location": data.name, "offset": offsets[name], "length": array.nbytes}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
    return data


def data_files(model: ModelProto, folder: Path) -> list[Path]:
    """The files in `folder` that hold weights of the model."""
    entries = (entry for tensor in model.graph.initializer for entry in tensor.external_data)
    locations = {entry.value for entry in entries if entry.key == "location"}
    return sorted(path for path in folder.iterdir() if path.name in locations)


def read_weights(
    model: ModelProto, spans: list[Span], names: Mapping[str, str], file: BufferedReader
) -> dict[str, Array]:
    """The array of each weight, given the name of its initializer."""
    tensors = zip(model.graph.initializer, spans, strict=True)
    initializers = {tensor.name: (tensor, span) for tensor, span in tensors}
    claimed: Counter[int] = Counter()
    arrays = {}
    for name, stored_name in names.items():
        if (found := initializers.pop(stored_name, None)) is None:
            raise ModelError(f"the weight {quote(name)} is missing")
        try:
            arrays[name] = _read_tensor(*found, file, claimed)
        except ModelError as error:
            raise ModelError(f"the weight {quote(name)} {error.message}") from None
    return arrays


def _tensor(name: str, array: Array) -> TensorProto:
    element = helper.np_dtype_to_tensor_dtype(array.dtype)
    return TensorProto(name=name, data_type=element, dims=array.shape)


def _initializer(model: ModelProto, name: str, array: Array) -> TensorProto:
    tensor: TensorProto = model.graph.initializer.add()
    tensor.CopyFrom(_tensor(name, array))
    return tensor


def _read_tensor(
    tensor: TensorProto, span: Span, file: BufferedReader, claimed: Counter[int]
) -> Array:
    if tensor.data_type not in _DTYPES:
        raise ModelError("is not float32, float64, int8, int32, int64 or bool")
    dtype, shape = _DTYPES[tensor.data_type], tuple(tensor.dims[: MAX_RANK + 1])
    extent = math.prod(size or 1 for size in shape)
    if len(shape) > MAX_RANK or min(shape, default=0) < 0 or extent >= 2**48:
        raise ModelError(f"has the impossible shape {show(shape)}")
    stored, count = dtype.newbyteorder("<"), math.prod(shape)
    if tensor.data_location == TensorProto.EXTERNAL:
        flat = _read_external(tensor, Path(file.name), stored, count, claimed)
    elif (size := span.stop - span.start) == count * dtype.itemsize:
        flat = np.empty(count, stored)
        file.seek(span.start)
        if file.readinto(flat.data) != size:
            raise ModelError("was cut short while it was being read")
    else:
        raise ModelError(f"has {size:,} bytes, which is not {dtype}{show(shape)}")
    return flat.astype(dtype, copy=False).reshape(shape)


def _read_external(
    tensor: TensorProto, model: Path, dtype: DType, count: int, claimed: Counter[int]
) -> Array:
    """`claimed` counts the bytes read from each file, so that none is allocated twice over."""
    place = {entry.key: entry.value for entry in tensor.external_data}
    location, size = place.get("location", ""), count * dtype.itemsize
    # In the hub's cache the model is a link, and its data is another that leads to the same folder.
    folders = [Path(os.path.realpath(model.parent)), Path(os.path.realpath(model)).parent]
    try:
        offset, length = int(place.get("offset", 0)), int(place.get("length", size))
        beside = folders[0] / location
        path = Path(os.path.realpath(beside if os.path.lexists(beside) else folders[1] / location))
    except (ValueError, TypeError):
        raise ModelError("has a damaged record of where its data is") from None
    if not any(map(path.is_relative_to, folders)):
        raise ModelError(f"is in {quote(location)}, which is outside the model's folder")
    try:
        if not path.is_file():
            raise ModelError(f"is in {quote(location)}, which is missing")
        try:
            refuse_lfs_pointer(path)
        except ModelError as error:
            raise ModelError(f"cannot be read: {error}") from None
        status = path.stat()
        claimed[status.st_ino] += size
        needed = max(offset + size, claimed[status.st_ino])
        if offset < 0 or length != size or needed > status.st_size:
            raise ModelError(
                f"needs {size:,} bytes of its own from byte {quote(offset)} of {quote(location)}, "
                f"which has {status.st_size:,} and records {quote(length)} for it"
            )
        return np.fromfile(path, dtype, count, offset=offset)
    except OSError as error:
        raise ModelError(f"cannot be read from {quote(location)}: {error.strerror}") from None
