"""Paddle's weight files: tensor records end to end, with no names and no count."""

import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from google.protobuf.message import DecodeError

from ....ops.arrays import MAX_RANK, Array
from ....ops.dtypes import BY_NAME
from ....ops.errors import InputError, ModelError, quote
from ....ops.tensor import Constant, LoDTensor
from ...lfs import refuse_lfs_pointer
from .program import ELEMENT_TYPES, Variable, dtype_name
from .schema import TensorDesc

# Version 0, no LoD levels, version 0 again.
_USUAL_OPENING = bytes(16)
_MAX_LEVELS, _MAX_DESCRIPTION = 16, 1024


@dataclass(frozen=True)
class Record:
    """Where a weight lies in a file that is known to hold all of it."""

    path: Path
    name: str
    dtype: str
    shape: tuple[int, ...]
    start: int
    levels: list[tuple[int, int]]  # where the offsets of each start, and how many there are
    modified: int  # the file's time when it was scanned, which copying over it changes

    def load(self) -> Constant:
        if self.dtype not in BY_NAME:
            raise ModelError(
                f"the weight {quote(self.name)} is {self.dtype}; only float32, float64, int32, "
                "int64 and bool are supported"
            )
        data = self._read(self.dtype, self.start, math.prod(self.shape)).reshape(self.shape)
        lod = [self._read("int64", *level) for level in self.levels]
        try:
            return Constant.of(LoDTensor(data, lod), copy=False)
        except InputError as error:
            raise ModelError(f"the weight {quote(self.name)} in {self.path}: {error}") from None

    def _read(self, dtype: str, start: int, count: int) -> Array:
        array: Array = np.fromfile(self.path, dtype, count, offset=start)
        if len(array) < count or self.path.stat().st_mtime_ns != self.modified:
            raise ModelError(f"{self.path} changed while it was being read")
        return array


def opens_like_weights(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_USUAL_OPENING)) == _USUAL_OPENING


def scan_records(path: Path, weights: Mapping[str, Variable]) -> dict[str, Record]:
    """Check that a file holds exactly `weights`, in that order, reading only their headers."""
    refuse_lfs_pointer(path)
    with path.open("rb") as file:
        scanner = _Scanner(path, file)
        records = {name: scanner.record(name, declared) for name, declared in weights.items()}
        if spare := scanner.size - file.tell():
            raise ModelError(
                f"{path} has {spare:,} bytes more than the {len(weights)} weight(s) that the graph "
                "declares for it; is it from another model?"
            )
    return records


class _Scanner:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path, self._file = path, file
        self._name = ""
        self._modified = path.stat().st_mtime_ns
        self.size = path.stat().st_size

    def record(self, name: str, declared: Variable) -> Record:
        self._name = name
        version, level_count = self._unpack("<IQ")
        self._expect(version == 0 and level_count <= _MAX_LEVELS)
        levels = []
        for _ in range(level_count):
            (byte_count,) = self._unpack("<Q")
            levels.append((self._skip(byte_count), byte_count // 8))
        version, length = self._unpack("<II")
        self._expect(version == 0 and length <= _MAX_DESCRIPTION)
        try:
            description = TensorDesc.FromString(self._take(length))
        except DecodeError:
            description = TensorDesc(data_type=-1)
        dtype, shape = dtype_name(description.data_type), tuple(description.dims)
        self._expect(description.data_type in ELEMENT_TYPES and len(shape) <= MAX_RANK)
        self._expect(min(shape, default=0) >= 0)
        if dtype != declared.dtype or not _fits(shape, declared.shape):
            raise ModelError(
                f"the graph declares the weight {quote(name)} as {declared.dtype}"
                f"{quote(list(declared.shape))}, but {self._path} holds {dtype}{list(shape)}"
            )
        start = self._skip(math.prod(shape) * ELEMENT_TYPES[description.data_type][1])
        # A shape such as [0, 2**62] takes no bytes, but no array can have it.
        self._expect(math.prod(size or 1 for size in shape) < 2**48)
        return Record(self._path, name, dtype, shape, start, levels, self._modified)

    def _unpack(self, layout: str) -> tuple[int, ...]:
        return struct.unpack(layout, self._take(struct.calcsize(layout)))

    def _take(self, count: int) -> bytes:
        self._file.seek(self._skip(count))
        return self._file.read(count).ljust(count, b"\xff")

    def _skip(self, count: int) -> int:
        """Pass over bytes that the file must have, and say where they start."""
        start = self._file.tell()
        if count > self.size - start:
            raise ModelError(
                f"{self._path} is truncated: the weight {quote(self._name)} needs {count:,} bytes "
                f"from byte {start:,} on, but the file has {self.size:,} in all"
            )
        self._file.seek(start + count)
        return start

    def _expect(self, condition: bool) -> None:
        if not condition:
            raise ModelError(
                f"{self._path} is corrupt, or is no Paddle weight file: there is no tensor where "
                f"the weight {quote(self._name)} should be"
            )


def _fits(stored: tuple[int, ...], declared: tuple[int, ...]) -> bool:
    return len(stored) == len(declared) and all(
        wanted < 0 or size == wanted for size, wanted in zip(stored, declared, strict=True)
    )
