"""Run, serve and export ragged-sequence (LoD) models without padding."""

import sys
from typing import TYPE_CHECKING, Any

from typing import TYPE_CHECKING

from lodserve import ops
from lodserve.loading import load
from lodserve.models import layers
from lodserve.models.builder import Input, compose
from lodserve.models.model import Model
from lodserve.ops.backends import use_backend
from lodserve.ops.errors import BackendError, InputError, LimitError, LodserveError, ModelError
from lodserve.ops.limits import Limits
from lodserve.ops.tensor import LoDTensor

if TYPE_CHECKING:
    from lodserve.exporters.writer import export_onnx

if TYPE_CHECKING:
    from lodserve.service.client import AsyncClient, Client, ServerError
else:

    def __getattr__(name: str) -> object:
        """Loads the client, and httpx with it, on first use."""
        if name not in ("AsyncClient", "Client", "ServerError"):
            raise AttributeError(f"module 'lodserve' has no attribute {name!r}")
        from lodserve.service import client

        return getattr(client, name)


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
    "compose",
    "export_onnx",
    "layers",
    "load",
    "ops",
    "use_backend",
]


# So that `from lodserve.layers import LSTM` works, as `import os.path` does.
sys.modules["lodserve.layers"] = layers


def __getattr__(name: str) -> Any:
    """Loads the exporter when it is first asked for, since onnx is slow to import."""
    if name != "export_onnx":
        raise AttributeError(f"module 'lodserve' has no attribute {name!r}")
    from lodserve.exporters.writer import export_onnx

    return export_onnx
