"""PyTorch on one thread."""

from functools import partial

import numpy as np
import torch
from torch.nn import functional
from torch.nn.utils import rnn

VERSION = torch.__version__

torch.set_num_threads(1)
torch.set_grad_enabled(False)


def _tensors(arrays):
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def pool(arrays, pool_type):
    x, offsets = _tensors(arrays).values()
    rows, mode = torch.arange(len(x)), {"average": "mean"}.get(pool_type, pool_type)
    return {
        "embedding_bag": lambda: functional.embedding_bag(
            rows, x, offsets, mode=mode, include_last_offset=True
        ),
        "segment_reduce": lambda: torch.segment_reduce(x, mode, offsets=offsets, unsafe=True),
    }


def expand(arrays, in_model):
    x, lengths = torch.from_numpy(arrays["x"]), torch.from_numpy(np.diff(arrays["y.lod0"]))
    rows = len(arrays["y"])
    return {"repeat_interleave": lambda: x.repeat_interleave(lengths, 0, output_size=rows)}


def lstm_unit(arrays, in_model):
    x, hidden, cell, weight, bias = _tensors(arrays).values()
    i, f, o, g = torch.arange(len(bias)).chunk(4)
    order, module = torch.cat([i, f, g, o]), torch.nn.LSTMCell(x.shape[1], hidden.shape[1])
    module.weight_ih.copy_(weight[: x.shape[1], order].T)
    module.weight_hh.copy_(weight[x.shape[1] :, order].T)
    module.bias_ih.copy_(bias[order])
    module.bias_hh.zero_()
    return {"LSTMCell": lambda: module(x, (hidden, cell))}


def recurrence(arrays, cell):
    state = _tensors(arrays)
    sequences = state.pop("x").split(state.pop("x.lod0").diff().tolist())
    module = getattr(torch.nn, cell)(state["weight_ih_l0"].shape[1], state["weight_hh_l0"].shape[1])
    module.load_state_dict(state)
    packed = rnn.pack_sequence(sequences, enforce_sorted=False)
    return {"packed": (lambda: module(packed)[0], lambda out: torch.cat(rnn.unpack_sequence(out)))}


def pool1d(arrays, op, **attrs):
    if op == "avg_pool1d":
        attrs["count_include_pad"] = False
    if "return_mask" in attrs:
        attrs["return_indices"] = attrs.pop("return_mask")
    return {"": partial(getattr(functional, op), torch.from_numpy(arrays["x"]), **attrs)}
