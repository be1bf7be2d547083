"""Replaces, during capture, the calls that would fix the length of a sequence or not export."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence

from .tracking import Tracking, reads_values

_LIBRARY = torch.library.Library("lodserve", "DEF")


def _opaque(schema: str) -> Callable[[Callable[..., Any]], Any]:
    """Declares an op that is only ever captured. The function gives the shapes of its results."""

    def declare(shapes: Callable[..., Any]) -> Any:
        name = _LIBRARY.define(schema)
        torch.library.register_fake(f"lodserve::{name}", shapes, lib=_LIBRARY)
        _LIBRARY.impl(name, torch.library.fallthrough_kernel, "Autograd")
        return getattr(torch.ops.lodserve, name)

    return declare


@_opaque("recurrent(Tensor x, Tensor[] first, Tensor[] weights, str kind, bool both) -> Tensor[]")
def _recurrent(x: Any, first: Any, weights: Any, kind: str, both: bool) -> list[Any]:
    out = x.new_empty(*x.shape[:2], first[0].shape[2] * (1 + both))
    return [out, *(state.new_empty(state.shape) for state in first)]


@_opaque("truncate(Tensor x, int dim, int most, bool last) -> Tensor")
def _truncate(x: Any, dim: int, most: int, last: bool) -> Any:
    return x.new_empty(*x.shape[:dim], torch.sym_min(x.shape[dim], most), *x.shape[dim + 1 :])


@_opaque("pack(Tensor x, Tensor lengths, bool cuts) -> Tensor")
def _pack(x: Any, lengths: Any, cuts: bool) -> Any:
    steps = torch.library.get_ctx().new_dynamic_size(min=1) if cuts else x.shape[0]
    return x.new_empty(steps, *x.shape[1:])


@_opaque("adaptive_pool(Tensor x, int dim, int size, bool largest) -> Tensor")
def _adaptive_pool(x: Any, dim: int, size: int, largest: bool) -> Any:
    return x.new_empty(*x.shape[:dim], size, *x.shape[dim + 1 :])


def _recur(
    kind: str,
    x: Any,
    first: Any,
    weights: Any,
    has_biases: bool,
    layers: int,
    dropout: float,
    training: bool,
    both: bool,
    batch_first: bool,
) -> tuple[Any, ...]:
    states = list(first) if kind == "lstm" else [first]
    out, *last = _recurrent(x.transpose(0, 1) if batch_first else x, states, weights, kind, both)
    return out.transpose(0, 1) if batch_first else out, *last


def _pack_padded(x: Any, lengths: Any, batch_first: bool) -> tuple[Any, Any]:
    """Packed, one sequence is its rows, and each step has a batch of 1."""
    if x.shape[not batch_first] != 1:
        raise ValueError("only whole sequences can be packed, not the parts of one")
    rows = _pack(x.select(int(not batch_first), 0), lengths, reads_values(lengths))
    torch._check(rows.shape[0] <= x.shape[batch_first])
    return rows, torch.ones(rows.shape[0], dtype=torch.int64)


def _pad_packed(rows: Any, _: Any, batch_first: bool, value: float, total: int) -> tuple[Any, Any]:
    padding = [0, 0] * (rows.ndim - 1) + [0, total - rows.shape[0]]
    padded = functional.pad(rows, padding, value=value).unsqueeze(int(not batch_first))
    return padded, torch.full((1,), rows.shape[0], dtype=torch.int64)


def _getitem(x: Any, index: Any) -> Any:
    """Capture would decide once whether `x[:, :50]` is 50 long."""
    parts = list(index) if isinstance(index, tuple) else [index]
    places = [place for place, part in enumerate(parts) if part is not None]
    for dim, place in enumerate(places):
        if not isinstance(part := parts[place], slice) or part.step is not None:
            continue
        if any(each is Ellipsis for each in parts[:place]):
            dim += x.ndim - len(places)
        first = type(part.stop) is int and part.stop > 1 and part.start in (None, 0)
        last = type(part.start) is int and part.start < -1 and part.stop is None
        if (first or last) and isinstance(x.shape[dim], torch.SymInt):
            x, parts[place] = _truncate(x, dim, part.stop or -part.start, last), slice(None)
    return x[tuple(parts) if isinstance(index, tuple) else parts[0]]


def _pool(largest: bool, rank: int, x: Any, kernel_size: Any, *args: Any, **options: Any) -> Any:
    """A window as long as the sequence is a reduction. Only the 2-D pools leave lengths free."""
    sizes = [*kernel_size] if isinstance(kernel_size, tuple | list) else [kernel_size] * rank
    for dim in range(-rank, 0):
        if isinstance(sizes[dim], torch.SymInt) and sizes[dim] == x.shape[dim]:
            x, sizes[dim] = (x.amax if largest else x.mean)(dim, keepdim=True), 1
    if rank == 2 or not largest:
        pool = functional.max_pool2d if largest else getattr(functional, f"avg_pool{rank}d")
        return pool(x, sizes, *args, **options)
    options.update(zip(("stride", "padding", "dilation", "ceil_mode"), args, strict=False))
    for name, idle in (("stride", 1), ("padding", 0), ("dilation", 1)):
        if given := options.get(name):
            options[name] = (idle, *given) if isinstance(given, tuple | list) else (idle, given)
    return functional.max_pool2d(x.unsqueeze(-2), [1, *sizes], **options).squeeze(-2)


def _adapt(largest: bool, rank: int, x: Any, output_size: Any, return_indices: bool = False) -> Any:
    sizes = output_size if isinstance(output_size, tuple | list) else [output_size] * rank
    for dim, size in enumerate(sizes, x.ndim - rank):
        x = x if size is None else _adaptive_pool(x, dim, size, largest)
    return x


def _embedding_bag(
    ids: Any,
    weight: Any,
    offsets: Any,
    mode: str,
    per_sample_weights: Any,
    include_last_offset: bool,
    padding_idx: int | None,
    **options: Any,
) -> Any:
    if ids.ndim == 1:
        if len(offsets) != 1 + include_last_offset:
            raise ValueError("with offsets, a sequence must be one bag")
        ids = ids[None]
    rows = functional.embedding(ids, weight, max_norm=options["max_norm"])
    if per_sample_weights is not None:
        rows = rows * per_sample_weights.reshape(*ids.shape, 1)
    if padding_idx is None:
        return {"sum": rows.sum, "mean": rows.mean, "max": rows.amax}[mode](1)
    kept = (ids != padding_idx % len(weight))[..., None]
    if mode == "max":
        return torch.where(kept.any(1), rows.masked_fill(~kept, -torch.inf).amax(1), 0)
    total = (rows * kept).sum(1)
    return total if mode == "sum" else total / kept.sum(1).clamp(min=1)


def _take_along(x: Any, indices: Any, dim: int) -> Any:
    sizes = list(x.shape)
    sizes[dim] = -1
    return x.gather(dim, indices.expand(sizes))


def _tensor(make: Any, data: Any, *args: Any, **options: Any) -> Any:
    """A list of lengths keeps its symbols."""
    if isinstance(data, list | tuple) and any(isinstance(each, torch.SymInt) for each in data):
        data = torch.stack([torch.full((), each, dtype=torch.int64) for each in data])
    return make(data, *args, **options)


_STAND_INS: dict[Any, Callable[..., Any]] = {
    **{getattr(torch, k): partial(_recur, k) for k in ("lstm", "gru", "rnn_tanh", "rnn_relu")},
    torch._pack_padded_sequence: _pack_padded,
    torch._pad_packed_sequence: _pad_packed,
    torch.Tensor.__getitem__: _getitem,
    torch.as_tensor: partial(_tensor, torch.as_tensor),
    torch.tensor: partial(_tensor, torch.as_tensor),
    torch.take_along_dim: _take_along,
    torch.Tensor.take_along_dim: _take_along,
    torch.max_pool1d: partial(_pool, True, 1),
    functional.embedding_bag: _embedding_bag,
    **{
        getattr(functional, f"{prefix}{kind}_pool{rank}d"): partial(stand_in, kind == "max", rank)
        for prefix, stand_in in (("", _pool), ("adaptive_", _adapt))
        for kind in ("avg", "max")
        for rank in (1, 2)
    },
}


def _unpacking(layer: Any, forward: Any, input: Any, hx: Any = None) -> Any:
    if not isinstance(input, PackedSequence):
        return forward(input, hx)
    out, last = forward(input.data.unsqueeze(int(not layer.batch_first)), hx)
    return input._replace(data=out.squeeze(int(not layer.batch_first))), last


def _trusting_masks(hint: str, forward: Any, *args: Any, **options: Any) -> Any:
    """Without the hint, PyTorch reads the mask's values to learn whether it is causal."""
    return forward(*args, **{**options, hint: options.get(hint) or False})


@contextmanager
def stand_ins(module: Any, inputs: Any) -> Iterator[None]:
    with ExitStack() as stack:
        for layer in module.modules():
            if type(layer).forward in (nn.LSTM.forward, nn.GRU.forward, nn.RNN.forward):
                layer.forward = partial(_unpacking, layer, layer.forward)
            elif type(layer).forward is nn.TransformerEncoder.forward:
                layer.forward = partial(_trusting_masks, "is_causal", layer.forward)
            elif type(layer).forward is nn.TransformerDecoder.forward:
                layer.forward = partial(_trusting_masks, "tgt_is_causal", layer.forward)
            else:
                continue
            stack.callback(delattr, layer, "forward")
        with Tracking(inputs, _STAND_INS):
            yield
