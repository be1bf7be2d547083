"""Writing models as ONNX, and reading those files back.

The names here are for a plug-in that gives its own op a body in standard ONNX ops.
"""

from . import bodies  # noqa: F401  (importing them gives the built-in ops their bodies)
from .builder import Builder
from .levels import Level
from .tracing import onnx_body
from .values import Value

__all__ = ["Builder", "Level", "Value", "onnx_body"]
