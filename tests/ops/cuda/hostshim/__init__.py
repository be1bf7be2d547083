"""A stand-in for the part of CuPy that lodserve uses, which runs the real kernels on the host."""

import functools
from types import ModuleType, SimpleNamespace

import numpy as np

from . import arrays, kernels
from .arrays import ledger

__all__ = ["CUDARuntimeError", "ledger", "stand_in"]

_FUNCTIONS = (
    "absolute "
    "add arange array broadcast_to concatenate divide exp log maximum minimum multiply sqrt stack "
    "subtract trunc where zeros argsort cos cumsum equal expm1 floor floor_divide fmod greater "
    "greater_equal less less_equal logaddexp logical_and logical_or not_equal power sin take "
    "take_along_axis tile"
)


class CUDARuntimeError(RuntimeError):
    def __init__(self, status, name):
        super().__init__(name)
        self.status = status


def stand_in(cache):
    """A module to put in the place of `cupy`. It keeps what it compiles in the folder `cache`."""
    cupy = ModuleType("cupy")
    cupy.__version__ = "14.2.0"
    for name in _FUNCTIONS.split():
        setattr(cupy, name, arrays.on_device(getattr(np, name)))
    for name in ("asarray", "empty", "from_dlpack", "ndarray"):
        setattr(cupy, name, getattr(arrays, name))
    cupy.may_share_memory = lambda *pair: np.may_share_memory(*arrays.unwrap(pair))
    cupy.RawModule = functools.partial(kernels.RawModule, cache)
    pool = SimpleNamespace(free_all_blocks=lambda: None)
    cupy.get_default_memory_pool = cupy.get_default_pinned_memory_pool = lambda: pool
    attributes = {
        "MultiProcessorCount": kernels.PROCESSORS,
        "MaxSharedMemoryPerBlockOptin": kernels.MAX_SHARED_BYTES,
    }
    cupy.cuda = SimpleNamespace(
        Device=lambda: SimpleNamespace(attributes=attributes, synchronize=lambda: None),
        Stream=SimpleNamespace(ptds=SimpleNamespace(use=lambda: None)),
        alloc_pinned_memory=bytearray,
        driver=SimpleNamespace(occupancyMaxActiveBlocksPerMultiprocessor=kernels.occupancy),
        runtime=SimpleNamespace(
            CUDARuntimeError=CUDARuntimeError,
            driverGetVersion=lambda: 13000,
            free=lambda pointer: None,
            getDevice=lambda: 0,
            getDeviceCount=lambda: 1,
            streamQuery=lambda stream: 0,
        ),
    )
    return cupy
