"""Memory for results and workspace.

Page faults on a large fresh array cost more than most kernels do. So large arrays are lent from
blocks that come back here when the last view of them is gone.
"""

import math
import threading
import weakref
from collections import deque

import numpy as np

from ..arrays import Array, aligned_bytes
from ..dtypes import FLOATS, DType

_MIN_BLOCK = 1 << 17  # below this, malloc reuses memory by itself
_MAX_BYTES_KEPT = 1 << 28
_MAX_BLOCKS_KEPT = 32
SCRATCH_BYTES = 1 << 20

# Oldest first. A block may come back on any thread, at any moment: deque's methods are atomic.
_spare_blocks: deque["_Block"] = deque(maxlen=_MAX_BLOCKS_KEPT)
_loans: dict[int, tuple[weakref.ref[Array], "_Block"]] = {}


class _Block:
    __slots__ = ("memory", "size")

    def __init__(self, size: int) -> None:
        self.size, self.memory = size, aligned_bytes(size).data


class _ThisThread(threading.local):
    def __init__(self) -> None:
        memory = aligned_bytes(SCRATCH_BYTES)
        self.scratch = {dtype: memory.view(dtype) for dtype in FLOATS}


_this_thread = _ThisThread()


def allocate(shape: tuple[int, ...], dtype: DType) -> Array:
    """`np.empty`. An array of 128 KiB or more starts on a cache line."""
    count = math.prod(shape)
    if count * dtype.itemsize < _MIN_BLOCK:
        return np.empty(shape, dtype)
    block = _take_block(count * dtype.itemsize)
    # Its base is no array, so NumPy makes it the base of every view, and it outlives them all.
    loan = np.frombuffer(block.memory, dtype, count)
    watcher = weakref.ref(loan, _give_back)
    _loans[id(watcher)] = watcher, block
    return loan.reshape(shape)


def scratch_space(count: int, dtype: DType) -> Array:
    """At least `count` numbers that start on a cache line, this thread's until it asks again."""
    if count * dtype.itemsize > SCRATCH_BYTES:
        return allocate((count,), dtype)
    return _this_thread.scratch[dtype]


def _take_block(size: int) -> _Block:
    for block in reversed(_spare_blocks.copy()):  # the newest is the likeliest to be in a cache
        if size <= block.size <= 2 * size:
            try:
                _spare_blocks.remove(block)
            except (ValueError, IndexError):  # another thread was quicker
                continue
            return block
    return _Block(size + size // 8)  # room for the next batch, which may be a little larger


def _give_back(watcher: weakref.ref[Array]) -> None:
    _, block = _loans.pop(id(watcher))
    if block.size > _MAX_BYTES_KEPT:
        return
    _spare_blocks.append(block)
    while sum(each.size for each in _spare_blocks.copy()) > _MAX_BYTES_KEPT:
        try:
            _spare_blocks.popleft()
        except IndexError:
            return
