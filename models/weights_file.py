"""safetensors files: a JSON header that places each tensor, and then their bytes.

They are read with plain reads. The library maps a file, for its header even with `pread`, and a
process dies of SIGBUS if someone copies over a file that it has mapped.
"""

import hashlib
import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from ..ops.arrays import MAX_RANK, Array, aligned_bytes
from ..ops.dtypes import INT8, NAMES, DType
from ..ops.errors import ModelError, quote
from .lfs import refuse_lfs_pointer

_METADATA, _DIGEST = "__metadata__", "lodserve.sha256"
_DTYPES = {names.safetensors: dtype for dtype, names in NAMES.items()}
_DTYPES["F16"] = np.dtype(np.float16)  # which is widened on its way in
_DTYPES["BF16"] = np.dtype(np.uint16)  # the upper half of a float32
_MAX_HEADER = 100_000_000  # the format's own limit

_Size = Annotated[int, Field(strict=True, ge=0)]


class _Place(BaseModel):
    dtype: str
    shape: Annotated[list[_Size], Field(max_length=MAX_RANK)]
    data_offsets: tuple[_Size, _Size]


_ENTRIES = TypeAdapter(dict[str, Any])
_NOTES = TypeAdapter(dict[str, str])
_PLACES = TypeAdapter(dict[str, _Place])


def write_safetensors(arrays: Mapping[str, Array], path: Path) -> None:
    """Write the arrays, with a digest by which a reader can tell damage."""
    if _METADATA in arrays:
        raise ModelError(f"safetensors reserves the name {quote(_METADATA)}; rename that weight")
    try:
        safetensors.numpy.save_file(dict(arrays), path, {_DIGEST: weights_digest(arrays)})
    except safetensors.SafetensorError as error:
        raise OSError(error) from error


def stored_bytes(array: Array) -> memoryview:
    """The array's bytes as files hold them, without a copy where memory holds them so too."""
    return array.astype(array.dtype.newbyteorder("<"), copy=False).ravel().view(np.uint8).data


def read_safetensors(
    path: str | os.PathLike[str], names: Sequence[str] | None = None, *, int8: bool = False
) -> dict[str, Array]:
    """The arrays named, or all. A file with a digest is held to it.

    `int8` is for our own files: in any other, such numbers mean nothing without their scales.
    """
    with _opened(path) as file:
        before = os.fstat(file.fileno())
        reader = _Reader(file, _DTYPES | ({"I8": INT8} if int8 else {}))
        wanted = reader.places if names is None or reader.digest else names
        arrays = {name: reader.read(name) for name in wanted}
        after = os.fstat(file.fileno())
    if (before.st_mtime_ns, before.st_size) != (after.st_mtime_ns, after.st_size):
        raise ModelError(f"{path} changed while it was being read")
    if reader.digest and reader.digest != weights_digest(arrays):
        raise ModelError(f"{path} is damaged: its weights do not match the digest saved with them")
    return arrays if names is None else {name: arrays[name] for name in names}


def safetensors_names(path: str | os.PathLike[str]) -> list[str]:
    with _opened(path) as file:
        return list(_Reader(file).places)


def weights_digest(arrays: Mapping[str, Array]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(stored_bytes(array))
    return digest.hexdigest()


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[BufferedReader]:
    if not (file := Path(path).expanduser()).is_file():
        raise ModelError(f"cannot read {path}: there is no such file")
    try:
        refuse_lfs_pointer(file)
        with file.open("rb") as opened:
            yield opened
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from error


class _Reader:
    """Holds the header to the file's size, so that it allocates no more than the file has."""

    def __init__(self, file: BufferedReader, dtypes: Mapping[str, DType] = _DTYPES) -> None:
        self._file, self._dtypes = file, dtypes
        size, length = os.fstat(file.fileno()).st_size, int.from_bytes(file.read(8), "little")
        self._start = 8 + length
        self._expect(self._start <= size and length <= _MAX_HEADER, "the header does not fit")
        try:
            entries = _ENTRIES.validate_json(file.read(length))
            self.digest = _NOTES.validate_python(entries.pop(_METADATA, None) or {}).get(_DIGEST)
            self.places = _PLACES.validate_python(dict(sorted(entries.items())))
        except ValidationError:
            raise self._corrupt("the header is not valid") from None
        position = 0
        for begin, end in sorted(place.data_offsets for place in self.places.values()):
            self._expect(position == begin <= end, "the tensors do not lie end to end")
            position = end
        self._expect(self._start + position == size, "the tensors do not end where the file does")

    def read(self, name: str) -> Array:
        place = self.places[name]
        if place.dtype not in self._dtypes:
            raise ModelError(f"{self._file.name}: {quote(name)} is {place.dtype}; store it as F32")
        dtype, (begin, end) = self._dtypes[place.dtype].newbyteorder("<"), place.data_offsets
        # A shape such as [0, 2**62] takes no bytes, but no array can have it.
        is_possible = math.prod(size or 1 for size in place.shape) < 2**48
        fits = is_possible and math.prod(place.shape) * dtype.itemsize == end - begin
        self._expect(fits, f"{quote(name)} has other bytes than its shape needs")
        content = aligned_bytes(end - begin)
        self._file.seek(self._start + begin)
        self._expect(self._file.readinto(content.data) == len(content), "it shrank as it was read")
        array = content.view(dtype).reshape(place.shape)
        if place.dtype == "BF16":
            return np.array(array.astype(np.uint32) << 16, ndmin=array.ndim).view(np.float32)
        return array

    def _expect(self, condition: bool, fault: str) -> None:
        if not condition:
            raise self._corrupt(fault)

    def _corrupt(self, fault: str) -> ModelError:
        path = self._file.name
        return ModelError(f"{path} is truncated, corrupt or no safetensors file: {fault}")
