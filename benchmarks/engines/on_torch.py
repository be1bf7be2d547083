"""PyTorch on one thread."""

from functools import partial

import numpy as np
import torch
from padding import in_buckets
from torch.nn import functional
from torch.nn.utils import rnn
from torch_modules import build

VERSION = torch.__version__

torch.set_num_threads(1)
torch.set_grad_enabled(False)


def _tensors(arrays):
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def module(arrays, name, buckets):
    def as_input(feed):
        ids, mask = _tensors(feed).values()
        return ids, mask.bool()

    built = build(name)
    return in_buckets(lambda tensors: built(*tensors).numpy(), arrays, buckets, as_input)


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


def _on_signals(layer, layer_2d, arrays):
    """One signal at a time, and padded in buckets of like length; channels first, and last."""
    signals = torch.from_numpy(arrays["x"]).split(np.diff(arrays["x.lod0"]).tolist())
    counts = [layer(each.T[None]).shape[-1] for each in signals]
    order = np.argsort([len(each) for each in signals])

    def way(size, is_channels_last):
        buckets = np.split(order, range(size, len(order), size))
        padded = [rnn.pad_sequence([signals[i] for i in each], True).mT for each in buckets]
        inputs = [each[:, :, None] if is_channels_last else each.contiguous() for each in padded]
        run = layer_2d if is_channels_last else layer

        def unpad(results):
            rows = [each.flatten(1).T for result in results for each in result]
            return torch.cat([rows[at][:n] for at, n in zip(order.argsort(), counts, strict=True)])

        return lambda: [run(each) for each in inputs], unpad

    return {
        f"buckets of {size}{', channels last' * is_last}": way(size, is_last)
        for size in (1, 4, 16, 64)
        for is_last in (False, True)
    }


def signal_pool(arrays, op):
    line, plane = getattr(functional, op), getattr(functional, op.replace("1d", "2d"))
    return _on_signals(lambda x: line(x, 3, 2), lambda x: plane(x, (1, 3), (1, 2)), arrays)


def signal_conv(arrays, stride, padding, groups=1):
    weight = torch.from_numpy(arrays["weight"])
    as_2d = weight[:, :, None].contiguous(memory_format=torch.channels_last)
    return _on_signals(
        lambda x: functional.conv1d(x, weight, None, stride, padding, 1, groups),
        lambda x: functional.conv2d(x, as_2d, None, (1, stride), (0, padding), 1, groups),
        arrays,
    )


def features(arrays, count):
    """A call for each table, or one for all the tables stacked; in Python, and traced."""
    tensors = _tensors(arrays)
    tables, ids, offsets, weights = (
        [tensors.get(name.format(n)) for n in range(count)]
        for name in ("table{}", "ids{}", "ids{}.lod0", "weights{}")
    )
    tables = [table.clone() for table in tables]  # aligned, as a module's own weights are
    stacked, (rows, width) = torch.cat(tables), tables[0].shape
    inputs = (ids, offsets) if weights[0] is None else (ids, offsets, weights)

    def bags(table, ids, offsets, weights=None):  # what EmbeddingBag calls, less its checks
        return torch.embedding_bag(table, ids, offsets, False, 0, False, weights, True)[0]

    def each_table(*inputs):
        return torch.cat([bags(*each) for each in zip(tables, *inputs, strict=True)], 1)

    def one_table(ids, offsets, weights=None):
        joined = torch.cat([each + n * rows for n, each in enumerate(ids)])
        lengths = torch.stack(offsets).diff().flatten()
        lod = functional.pad(lengths.cumsum(0), (1, 0))
        out = bags(stacked, joined, lod, weights and torch.cat(weights))
        return out.view(count, -1, width).transpose(0, 1).flatten(1)

    ways = {"a call a table": each_table, "one call": one_table}
    ways |= {f"{name}, traced": torch.jit.trace(way, inputs) for name, way in ways.items()}
    return {f"embedding_bag, {name}": partial(way, *inputs) for name, way in ways.items()}
