"""The `cpu` back end: Numba kernels with explicit vectors, on a thread pool of our own."""

from .backend import CpuBackend

__all__ = ["CpuBackend"]
