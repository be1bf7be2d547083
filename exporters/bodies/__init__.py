"""Each built-in op in standard ONNX ops, a module for each family of `ops.families`."""

from . import (  # noqa: F401  (importing a module registers its bodies)
    activations,
    attention,
    cells,
    convolution,
    decoding,
    elementwise,
    expansion,
    images,
    indexing,
    layout,
    linear,
    logic,
    pooling,
    quantized,
    recurrent,
    reductions,
    selection,
    shapes,
    tokens,
    windows,
)
