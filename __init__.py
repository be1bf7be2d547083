"""Run, serve and export ragged-sequence (LoD) models without padding."""

import importlib
import sys
from typing import TYPE_CHECKING

from lodserve import ops
from lodserve.loading import load
from lodserve.models import layers
from lodserve.models.builder import Input, compose
from lodserve.models.importers.pytorch import from_torch
from lodserve.models.model import Model
from lodserve.models.text import Vocabulary
from lodserve.ops.backend_choice import use_backend
from lodserve.ops.errors import BackendError, InputError, LimitError, LodserveError, ModelError
from lodserve.ops.limits import Limits
from lodserve.ops.tensor import LoDTensor

# These load on first use, since what they import is slow to load.
_LAZY = {
    "AsyncClient": "lodserve.service.client",
    "Client": "lodserve.service.client",
    "ServerError": "lodserve.service.client",
    "export_onnx": "lodserve.exporters.writer",
    "request_model": "lodserve.service.schemas.requests",
}

if TYPE_CHECKING:
    from lodserve.exporters.writer import export_onnx
    from lodserve.service.client import AsyncClient, Client, ServerError
    from lodserve.service.schemas.requests import request_model
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'lodserve' has no attribute {name!r}")
        return getattr(importlib.import_module(_LAZY[name]), name)


# So that `from lodserve.layers import LSTM` works, as `import os.path` does.
sys.modules["lodserve.layers"] = layers

__version__ = "0.1.0"

__all__ = [
    "AsyncClient",
    "BackendError",
    "Client",
    "Input",
    "InputError",
    "LimitError",
    "Limits",
    "LoDTensor",
    "LodserveError",
    "Model",
    "ModelError",
    "ServerError",
    "Vocabulary",
    "compose",
    "export_onnx",
    "from_torch",
    "layers",
    "load",
    "ops",
    "request_model",
    "use_backend",
]
