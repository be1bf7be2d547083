"""Turns a PyTorch module, written for padded batches, into a model of ragged ops."""

import importlib.util
from collections.abc import Mapping, Sequence
from typing import Any

from ....ops.backend import Backend
from ....ops.errors import ModelError
from ....ops.extras import install_command
from ...model import Model


def from_torch(
    module: Any,
    inputs: Mapping[str, Any],
    *,
    lengths: Mapping[str, str] | None = None,
    masks: Mapping[str, str] | None = None,
    outputs: Sequence[str] | None = None,
    backend: str | Backend | None = None,
) -> Model:
    """The model that gives, for each sequence, what `module` gives for a batch of it alone.

    It is compared with the module at many lengths, and refused if the two differ.

    Args:
        inputs: An example of each argument of `forward`, by name: a `LoDTensor` if it has a time
            axis, and else an array with a row for each sequence.
        lengths: For each argument that takes lengths, the input whose lengths they are.
        masks: For each argument that is true where there is no padding, the input that it masks.
        outputs: A name for each tensor that the module returns, or the keys to keep of a dict.
    """
    if not importlib.util.find_spec("torch"):
        raise ModelError(f"from_torch needs PyTorch: {install_command('torch')}")
    from .conversion import convert
    from .signature import Signature

    return convert(Signature(module, inputs, lengths or {}, masks or {}, outputs), backend)
