"""The `cpu` back end: Numba kernels with explicit vectors, on a thread pool of our own."""

from ..reference import Backend


class CpuBackend(Backend):
    name = "cpu"
