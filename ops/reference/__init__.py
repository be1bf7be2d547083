"""The primitives that ops are made of, in plain NumPy: the definition that other back ends meet."""

from .attention import AttentionPrimitives
from .decoding import DecodingPrimitives
from .recurrent import RecurrentPrimitives
from .windows import WindowPrimitives


class NumpyPrimitives(
    AttentionPrimitives, DecodingPrimitives, RecurrentPrimitives, WindowPrimitives
):
    """They check nothing, and never write to an argument.

    Their arrays are contiguous, on their back end, and have passed an op's rule. Offsets stay on
    the host.
    """
