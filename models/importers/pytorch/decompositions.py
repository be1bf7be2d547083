"""Ops written in simpler ones, where PyTorch has no such decomposition or a slower one."""

import math
from typing import Any

import torch
from torch.nn import functional

aten = torch.ops.aten


def _var_mean(x: Any, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    dims = dim or list(range(x.ndim))
    mean = x.mean(dims, keepdim=True)
    centred = x - mean
    count = math.prod(x.shape[each] for each in dims) - (1 if correction is None else correction)
    return (centred * centred).sum(dims, keepdim) / count, mean if keepdim else mean.squeeze(dims)


def _group_norm(
    x: Any, groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any
) -> Any:
    grouped = x.unflatten(1, (groups, -1))
    dims = list(range(2, grouped.ndim))
    centred = grouped - grouped.mean(dims, keepdim=True)
    out = (centred / ((centred * centred).mean(dims, keepdim=True) + eps).sqrt()).flatten(1, 2)
    channels = [-1] + [1] * (x.ndim - 2)
    out = out if weight is None else out * weight.view(channels)
    return (out if bias is None else out + bias.view(channels)).contiguous()


def _instance_norm(
    x: Any, weight: Any, bias: Any, mean: Any, var: Any, own: bool, _: float, eps: float, __: bool
) -> Any:
    if own:
        return _group_norm(x, x.shape[1], weight, bias, eps)
    return functional.batch_norm(x, mean, var, weight, bias, eps=eps)


def _norm(x: Any, ord: float = 2, dim: Any = None, keepdim: bool = False, **_: Any) -> Any:
    dims = dim or list(range(x.ndim))
    if ord == 0:
        return (x != 0).to(x.dtype).sum(dims, keepdim)
    if abs(ord) == torch.inf:
        return (x.abs().amax if ord > 0 else x.abs().amin)(dims, keepdim)
    return (x if ord == 2 else x.abs()).pow(ord).sum(dims, keepdim).pow(1 / ord)


def _bilinear(a: Any, b: Any, weight: Any, bias: Any = None) -> Any:
    half = functional.linear(b, weight.flatten(0, 1)).unflatten(-1, weight.shape[:2])
    out = (half * a.unsqueeze(-2)).sum(-1)
    return out if bias is None else out + bias


def _transposed_convolution(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = (1,),
    padding: Any = (0,),
    output_padding: Any = (0,),
    groups: int = 1,
    dilation: Any = (1,),
) -> Any:
    """A convolution with the kernel reversed, of the steps set `stride` apart."""
    spaced = functional.pad(x[..., None], (0, stride[0] - 1)).flatten(-2)
    kernel = weight.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1).flip(-1)
    before = dilation[0] * (weight.shape[-1] - 1) - padding[0]
    padded = functional.pad(spaced, (before, before + output_padding[0] - stride[0] + 1))
    return functional.conv1d(padded, kernel, bias, dilation=dilation, groups=groups)


def _unfold(x: Any, dim: int, size: int, step: int) -> Any:
    span = (x.shape[dim] - size) // step * step + 1
    return torch.stack([aten.slice(x, dim, at, at + span, step) for at in range(size)], -1)


def _bucketize(x: Any, boundaries: Any, *, out_int32: bool = False, right: bool = False) -> Any:
    passed = x[..., None] >= boundaries if right else x[..., None] > boundaries
    return passed.sum(-1, dtype=torch.int32 if out_int32 else torch.int64)


def _round(x: Any) -> Any:
    """A half goes to the even number."""
    below = x.floor()
    return below + ((x - below > 0.5) | ((x - below == 0.5) & (below % 2 == 1)))


def _nan_to_num(x: Any, nan: Any = None, posinf: Any = None, neginf: Any = None) -> Any:
    largest = torch.finfo(x.dtype).max
    x = torch.where(x == torch.inf, largest if posinf is None else posinf, x)
    x = torch.where(x == -torch.inf, -largest if neginf is None else neginf, x)
    return torch.where(x != x, nan or 0.0, x)


def _causal_attention(
    query: Any,
    key: Any,
    x: Any,
    mask: Any = None,
    dropout: float = 0,
    is_causal: bool = False,
    **options: Any,
) -> Any:
    """With the mask written out, like any other."""
    if not is_causal:
        return NotImplemented
    mask = torch.ones(query.shape[-2], key.shape[-2], dtype=torch.bool).tril()
    return functional.scaled_dot_product_attention(query, key, x, mask, dropout, **options)


DECOMPOSITIONS = {
    aten.scaled_dot_product_attention.default: _causal_attention,
    aten.var.correction: lambda *args, **options: _var_mean(*args, **options)[0],
    aten.var_mean.correction: _var_mean,
    aten.group_norm.default: _group_norm,
    aten.instance_norm.default: _instance_norm,
    aten.linalg_vector_norm.default: _norm,
    aten.conv_transpose1d.default: _transposed_convolution,
    aten.unfold.default: _unfold,
    aten.bucketize.Tensor: _bucketize,
    aten.round.default: _round,
    aten.bilinear.default: _bilinear,
    aten.nan_to_num.default: _nan_to_num,
    aten.rsqrt.default: lambda x: 1 / x.sqrt(),
    aten.log1p.default: lambda x: (1 + x).log(),
    aten.expm1.default: lambda x: x.exp() - 1,
    aten.exp2.default: lambda x: 2**x,
    aten.log2.default: lambda x: x.log() / 0.6931471805599453,
    aten.log10.default: lambda x: x.log() / 2.302585092994046,
    aten.sign.default: lambda x: (x > 0).to(x.dtype) - (x < 0).to(x.dtype),
    aten.isnan.default: lambda x: x != x,
    aten.isinf.default: lambda x: x.abs() == torch.inf,
    aten.mish.default: lambda x: x * functional.softplus(x).tanh(),
}
