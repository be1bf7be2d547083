"""Run, serve and export ragged-sequence (LoD) models without padding."""

from lodserve import ops
from lodserve.loading import load
from lodserve.models.builder import Input, compose
from lodserve.models.model import Model
from lodserve.ops.backends import use_backend
from lodserve.ops.errors import BackendError, InputError, LimitError, LodserveError, ModelError
from lodserve.ops.limits import Limits
from lodserve.ops.tensor import LoDTensor

__version__ = "0.1.0"

__all__ = [
    "BackendError",
    "Input",
    "InputError",
    "LimitError",
    "Limits",
    "LoDTensor",
    "LodserveError",
    "Model",
    "ModelError",
    "compose",
    "load",
    "ops",
    "use_backend",
]
