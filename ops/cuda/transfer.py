"""Moves whole batches between the host and the device, in one copy each way."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays import Array
from ..lod import Level, Levels
from ..sliding import Sliding
from ..tensor import Constant, LoDTensor
from .device import Device

_OFFSETS = "cuda offsets"
_ALIGNMENT = 256  # that of an allocation, which cuBLAS's fastest kernels ask for


class Uploaded(LoDTensor):
    """A tensor on the device whose host array is still there for rules to read."""

    __slots__ = ("host",)
    host: Array

    @property
    def values(self) -> Array:
        return self.host


class Kept(Constant):
    """The same for a weight."""

    __slots__ = ("host",)
    host: Array

    @property
    def values(self) -> Array:
        return self.host


def send(device: Device, arrays: Sequence[Array]) -> list[Array]:
    """Host arrays on the device, by one copy. The host waits only for a large one."""
    spans, size = [], 0
    for array in arrays:
        spans.append(slice(size, size + array.nbytes))
        size += array.nbytes + -array.nbytes % _ALIGNMENT
    if not size:
        return [device.xp.empty(array.shape, array.dtype) for array in arrays]
    staged = device.staging(size)
    for array, span in zip(arrays, spans, strict=True):
        _array_in(staged[span], array)[...] = array
    if size <= device.tuning.pinned_bytes:
        # CuPy copies straight from pinned memory, and keeps it alive until the copy is done.
        sent = device.xp.asarray(staged)
    else:  # `asarray` would pin a copy
        sent = device.xp.empty(size, np.uint8)
        sent.set(staged)
    return [_array_in(sent[span], array) for array, span in zip(arrays, spans, strict=True)]


def _array_in(memory: Array, like: Array) -> Array:
    return memory.view(like.dtype).reshape(like.shape)


def offsets_of(device: Device, level: Level) -> Array:
    """A level's offsets on the device. Those of a batch's inputs came with the batch."""
    if _OFFSETS not in level.derived:
        level.derived[_OFFSETS] = send(device, [level.offsets])[0]
    offsets: Array = level.derived[_OFFSETS]
    return offsets


def keep(device: Device, weight: Constant) -> Constant:
    if not isinstance(weight.data, np.ndarray):
        return weight
    # A plain copy: the pinned pool would hold on to a buffer as large as the weight.
    placed = device.xp.empty(weight.shape, weight.dtype)
    placed.set(weight.data)
    kept = Kept.trusted(placed, _fresh(weight.levels, {}))
    kept.host = weight.data
    for level in kept.levels:  # now, since one stream may not read what another is still sending
        offsets_of(device, level)
    return kept


def upload(device: Device, tensors: Sequence[LoDTensor]) -> list[LoDTensor]:
    placed = list(tensors)
    moving = [i for i, tensor in enumerate(tensors) if isinstance(tensor.data, np.ndarray)]
    twins: dict[Level, Level] = {}
    lods = [_fresh(tensors[i].levels, twins) for i in moving]
    sent = send(device, [*(tensors[i].data for i in moving), *(level.offsets for level in twins)])
    for level, offsets in zip(twins.values(), sent[len(moving) :], strict=True):
        level.derived[_OFFSETS] = offsets
    for i, array, levels in zip(moving, sent, lods, strict=False):
        placed[i] = uploaded = Uploaded.trusted(array, levels)
        uploaded.host = tensors[i].data
    return placed


def download(device: Device, tensors: Sequence[LoDTensor]) -> list[LoDTensor]:
    arrays = [tensor.data for tensor in tensors]
    moving = [array for array in arrays if array.size and not isinstance(array, np.ndarray)]
    parts = [array.reshape(-1).view(np.uint8) for array in moving]
    staged = np.empty(0, np.uint8)
    if parts:
        joined: Any = device.xp.concatenate(parts) if len(parts) > 1 else parts[0]
        staged = device.staging(joined.nbytes)
        joined.get(out=staged)
    results, start = [], 0
    twins: dict[Level, Level] = {}
    for tensor, array in zip(tensors, arrays, strict=True):
        if not isinstance(array, np.ndarray):
            # Copied, so that a result that a caller keeps does not keep memory pinned.
            array = _array_in(staged[start : start + array.nbytes], array).copy()
            start += array.nbytes
        results.append(LoDTensor.trusted(array, _fresh(tensor.levels, twins)))
    return results


def _fresh(levels: Levels, twins: dict[Level, Level]) -> Levels:
    """The same LoD in new objects: a host tensor's levels must not keep device memory alive."""
    return tuple(twins.setdefault(level, Level(level.offsets)) for level in levels)


def windows_of(device: Device, level: Level, windows: Level, sliding: Sliding) -> tuple[Any, ...]:
    """A kernel's SLIDING_PARAMETERS."""
    return offsets_of(device, level), offsets_of(device, windows), level.count, *sliding
