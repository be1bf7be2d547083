"""Launches the kernels that move rows."""

import math

import numpy as np

from ..arrays import Array
from ..lod import Level
from ..sliding import Sliding
from .device import Device
from .launch import IN_FLIGHT, alignment, row_size, tiles, walking_tiles
from .sources import Module
from .transfer import offsets_of, send, windows_of


def placed(device: Device, array: Array) -> Array:
    return send(device, [array])[0] if isinstance(array, np.ndarray) else array


def gather(device: Device, x: Array, index: Array, blank: int, fill: Array | None) -> Array:
    module, width = _words(x, fill)
    out = _rows_like(device, x, len(index))
    grid = tiles(device, len(out), width, IN_FLIGHT)
    index = placed(device, index)
    device.launch(module, "gather_rows", grid, x, index, blank, fill, len(out), width, out)
    return out


def gather_runs(device: Device, x: Array, level: Level, firsts: Array | None, step: int) -> Array:
    module, width = _words(x)
    out = _rows_like(device, x, level.total)
    grid, turns = walking_tiles(device, len(out), width)
    firsts = None if firsts is None else placed(device, firsts)
    sequences = offsets_of(device, level), level.count
    device.launch(module, "gather_runs", grid, x, firsts, step, *sequences, width, turns, out)
    return out


def gather_ends(device: Device, x: Array, level: Level, last: bool, empty: float) -> Array:
    module, width = _words(x)
    out = _rows_like(device, x, level.count)
    is_filled = empty != 0 or math.copysign(1, empty) < 0  # the kernel itself writes only +0
    if is_filled:
        out.fill(x.dtype.type(empty))
    sequences = offsets_of(device, level), level.count
    grid = tiles(device, level.count, width)
    device.launch(module, "gather_ends", grid, x, *sequences, last, is_filled, width, out)
    return out


def gather_context(
    device: Device, x: Array, level: Level, windows: Level, sliding: Sliding, rows: range
) -> Array:
    """The rows of the matrix `x` under each of the windows numbered `rows`, side by side."""
    module, width = _words(x)
    out: Array = device.xp.empty((len(rows), sliding.size * x.shape[1]), x.dtype)
    chosen = *windows_of(device, level, windows, sliding), rows.start, len(rows)
    device.launch(module, "gather_context", tiles(device, len(rows), width), x, *chosen, width, out)
    return out


def _words(x: Array, fill: Array | None = None) -> tuple[Module, int]:
    """The form of rows.cu with the widest words that suit `x`, and how many make a row."""
    row_bytes = row_size(x) * x.itemsize
    word = alignment(row_bytes, x, fill)
    if word < 4:  # booleans
        return Module("rows", "char"), row_bytes
    return Module("rows", "unsigned", word // 4), row_bytes // word


def _rows_like(device: Device, x: Array, rows: int) -> Array:
    out: Array = device.xp.empty((rows, *x.shape[1:]), x.dtype)
    return out
