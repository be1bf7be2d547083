"""Layers: ops with their attrs and weights. They compute on tensors and compose on symbols.

A weight that is left out is drawn at random from `seed`, and a bias that is left out is zero.
"""

from .convolution import Conv1d
from .linear import Embedding, Linear
from .pooling import AdaptiveAvgPool1d, AdaptiveMaxPool1d, AvgPool1d, MaxPool1d
from .recurrent import GRU, LSTM, RNN, LSTMUnit

__all__ = [
    "GRU",
    "LSTM",
    "RNN",
    "AdaptiveAvgPool1d",
    "AdaptiveMaxPool1d",
    "AvgPool1d",
    "Conv1d",
    "Embedding",
    "LSTMUnit",
    "Linear",
    "MaxPool1d",
]
