"""The kernels. Each module ends in a launcher, whose methods are the primitives that call them."""

from .activations import ActivationLauncher
from .arithmetic import ArithmeticLauncher
from .attention import AttentionLauncher
from .convolution import ConvolutionLauncher
from .decoding import DecodingLauncher
from .dense import DenseLauncher
from .functions import FunctionLauncher
from .hashing import HashLauncher
from .images import ImageLauncher
from .json_numbers import JsonLauncher
from .logic import LogicLauncher
from .lookups import LookupLauncher
from .normalisation import NormalisationLauncher
from .recurrent import RecurrentLauncher
from .reductions import ReductionLauncher
from .rows import RowLauncher
from .segments import SegmentLauncher
from .selection import SelectionLauncher
from .strides import StrideLauncher
from .windows import WindowLauncher


class Primitives(
    ActivationLauncher,
    ArithmeticLauncher,
    AttentionLauncher,
    ConvolutionLauncher,
    DecodingLauncher,
    DenseLauncher,
    HashLauncher,
    ImageLauncher,
    FunctionLauncher,
    JsonLauncher,
    LogicLauncher,
    LookupLauncher,
    NormalisationLauncher,
    RecurrentLauncher,
    ReductionLauncher,
    RowLauncher,
    SegmentLauncher,
    SelectionLauncher,
    StrideLauncher,
    WindowLauncher,
):
    """All of them, for the back end and for a tape's recorder."""
