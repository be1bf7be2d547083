"""The `cuda` back end: CUDA C++ in `kernels/`, launched through CuPy."""

from .backend import CudaBackend

__all__ = ["CudaBackend"]
