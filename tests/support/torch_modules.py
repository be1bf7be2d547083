"""PyTorch modules in the styles that people write, each with the kinds of its arguments."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from lodserve import LoDTensor, from_torch

VOCABULARY = 40
ROWS = LoDTensor.from_sequences([[[1.0, 2.0], [-3.0, 4.0]]])


class Ragged(NamedTuple):
    """Ids from `lowest` on, or rows of floats. Arguments with one `axis` are equally long."""

    width: int | None = None
    axis: str = "time"
    shortest: int = 1
    lowest: int = 1


class Dense(NamedTuple):
    shape: tuple[int, ...] = ()
    floats: bool = False


class Length(NamedTuple):
    of: str


class Mask(NamedTuple):
    of: str


IDS, PADDED_IDS = Ragged(), Ragged(lowest=0)
MODULES: dict[str, tuple[type[nn.Module], dict[str, Any]]] = {}


def takes(**arguments):
    def register(module):
        MODULES[module.__name__] = module, arguments
        return module

    return register


def build(name):
    """Seeded, and with batch statistics that are not the identity."""
    torch.manual_seed(0)
    module = MODULES[name][0]()
    for layer in module.modules():
        if getattr(layer, "running_var", None) is not None:
            layer.running_mean.normal_()
            layer.running_var.uniform_(0.5, 2)
    return module


def convert(forward, example=ROWS, **options):
    """A module without weights, whose input is `x`."""
    module = type("Module", (nn.Module,), {"forward": forward})()
    return from_torch(module, {"x": example}, backend="numpy", **options)


def draw(arguments, count, random):
    """For each input, a list of `count` sequences or rows."""
    inputs, lengths = {}, {}
    for name, kind in arguments.items():
        if isinstance(kind, Ragged):
            drawn = [kind.shortest, *random.integers(kind.shortest, kind.shortest + 25, count - 1)]
            shapes = [(n,) for n in lengths.setdefault(kind.axis, random.permutation(drawn))]
            if kind.width is None:
                inputs[name] = [random.integers(kind.lowest, VOCABULARY, each) for each in shapes]
                for ids in inputs[name] if kind.lowest == 0 else ():
                    ids[:1], ids[1:][random.random(ids[1:].shape) < 0.3] = 1, 0
            else:
                row = (kind.width,) if kind.width else ()
                inputs[name] = [random.standard_normal(each + row, np.float32) for each in shapes]
        elif isinstance(kind, Dense) and kind.floats:
            inputs[name] = list(random.standard_normal((count, *kind.shape), np.float32))
        elif isinstance(kind, Dense):
            inputs[name] = list(random.integers(1, VOCABULARY, (count, *kind.shape)))
    return inputs


def length_mask(lengths, longest):
    return torch.arange(longest, device=lengths.device)[None, :] < lengths[:, None]


class Sinusoids(nn.Module):
    def __init__(self, width, longest=500):
        super().__init__()
        angles = torch.arange(longest)[:, None] * torch.exp(torch.arange(0, width, 2) * -0.5)
        self.register_buffer("pe", torch.stack([angles.sin(), angles.cos()], -1).flatten(1))

    def forward(self, x):
        return x + self.pe[: x.size(1)]


@takes(ids=IDS, lengths=Length("ids"))
class PackedTagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, 12, padding_idx=0)
        self.lstm = nn.LSTM(12, 10, 2, batch_first=True, bidirectional=True, dropout=0.3)
        self.drop, self.out = nn.Dropout(0.5), nn.Linear(20, 5)

    def forward(self, ids, lengths):
        packed = pack_padded_sequence(self.embed(ids), lengths.cpu(), True, enforce_sorted=False)
        hidden, _ = pad_packed_sequence(self.lstm(packed)[0], True, total_length=ids.size(1))
        logits = self.out(self.drop(hidden))
        return {"scores": F.log_softmax(logits, dim=-1), "tags": logits.argmax(-1)}


@takes(ids=IDS, lengths=Length("ids"), user=Dense((6,), floats=True))
class TimeMajorGRU(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.start = nn.Embedding(VOCABULARY, 8), nn.Linear(6, 4 * 7)
        self.gru, self.out = nn.GRU(8, 7, 2, bidirectional=True), nn.Linear(28, 3)

    def forward(self, ids, lengths, user):
        first = self.start(user).view(-1, 4, 7).transpose(0, 1).contiguous()
        out, h_n = self.gru(self.embed(ids.t()), first)
        last = out.transpose(0, 1)[torch.arange(ids.size(0)), lengths - 1]
        return self.out(torch.cat([h_n[-2], h_n[-1], last], dim=1)), h_n


@takes(ids=Ragged(shortest=5))
class KimCNN(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, 16)
        self.convs = nn.ModuleList(nn.Conv2d(1, 6, (k, 16)) for k in (3, 4, 5))
        self.out = nn.Linear(18, 2)

    def forward(self, ids):
        x = self.embed(ids).unsqueeze(1)
        maps = [F.relu(conv(x)).squeeze(3) for conv in self.convs]
        return self.out(torch.cat([F.max_pool1d(m, m.size(2)).squeeze(2) for m in maps], 1))


@takes(x=Ragged(6))
class TemporalConvolutions(nn.Module):
    def __init__(self):
        super().__init__()
        self.chomped = nn.utils.parametrizations.weight_norm(
            nn.Conv1d(6, 8, 3, padding=4, dilation=2)
        )
        self.depthwise, self.gate = nn.Conv1d(8, 8, 4, groups=8), nn.Conv1d(8, 12, 1)

    def forward(self, x):
        x = x.transpose(1, 2)
        y = torch.relu(self.chomped(x)[:, :, :-4].contiguous())
        y = F.glu(self.gate(self.depthwise(F.pad(y, (3, 0)))), dim=1)
        return (x + y).transpose(1, 2)


@takes(frames=Ragged(10, shortest=3), lengths=Length("frames"))
class StridedSpeech(nn.Module):
    def __init__(self):
        super().__init__()
        self.front = nn.Sequential(
            nn.Conv1d(10, 12, 5, stride=2, padding=2, bias=False),
            nn.BatchNorm1d(12),
            nn.ReLU(inplace=True),
            nn.MaxPool1d(2),
            nn.Conv1d(12, 12, 3, stride=2, padding=1),
            nn.SiLU(),
        )
        self.rnn, self.out = nn.RNN(12, 9, batch_first=True), nn.Linear(9, 4)

    def forward(self, frames, lengths):
        x = self.front(frames.permute(0, 2, 1)).permute(0, 2, 1)
        lengths = torch.div(lengths - 1, 2, rounding_mode="floor") + 1
        lengths = (lengths // 2 + 1) // 2
        x = self.rnn(x)[0] * length_mask(lengths, x.size(1)).unsqueeze(-1)
        return self.out(x), lengths, x.sum(1) / lengths.unsqueeze(1)


@takes(frames=Ragged(11, shortest=7), mask=Mask("frames"))
class SubsamplingEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Sequential(
            nn.Conv2d(1, 4, 3, 2), nn.ReLU(), nn.Conv2d(4, 4, 3, 2), nn.ReLU()
        )
        self.linear = nn.Linear(8, 8)
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, norm_first=True)

    def forward(self, frames, mask):
        x = self.conv(frames.unsqueeze(1))
        b, c, t, f = x.size()
        x = self.linear(x.transpose(1, 2).contiguous().view(b, t, c * f))
        return self.layer(x, src_key_padding_mask=~mask[:, :-2:2][:, :-2:2])


@takes(ids=IDS, lengths=Length("ids"))
class MeanEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.positions = nn.Embedding(VOCABULARY, 16), Sinusoids(16)
        layer = nn.TransformerEncoderLayer(16, 4, 32, activation="gelu", batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 1)

    def forward(self, ids, lengths):
        mask = length_mask(lengths, ids.size(1))
        x = self.encoder(self.positions(self.embed(ids) * 4.0), src_key_padding_mask=~mask)
        weights = mask.unsqueeze(-1).float()
        return F.normalize((x * weights).sum(1) / weights.sum(1).clamp(min=1e-9), dim=-1)


@takes(ids=PADDED_IDS)
class ClassTokenEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.token = nn.Embedding(VOCABULARY, 8), nn.Parameter(torch.randn(1, 1, 8))
        self.places = nn.Embedding(64, 8)
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)

    def forward(self, ids):
        x = torch.cat([self.token.expand(ids.size(0), -1, -1), self.embed(ids)], dim=1)
        x = x + self.places(torch.arange(x.size(1)))
        hidden = torch.cat([torch.zeros(ids.size(0), 1, dtype=torch.bool), ids == 0], dim=1)
        x = self.layer(x, src_key_padding_mask=hidden)
        return {"pooled": x[:, 0], "tokens": x[:, 1:]}


@takes(items=PADDED_IDS, target=Dense())
class CausalRecommender(nn.Module):
    """Its attention is written out, and its mask is of both the ids and the places."""

    def __init__(self):
        super().__init__()
        self.items, self.places = nn.Embedding(VOCABULARY, 12, 0), nn.Embedding(20, 12)
        self.qkv, self.norm = nn.Linear(12, 36), nn.LayerNorm(12)

    def forward(self, items, target):
        items = items[:, -20:]
        b, t = items.shape
        x = self.items(items) + self.places(torch.arange(t).expand(b, t))
        q, k, v = self.qkv(x).reshape(b, t, 3, 3, 4).permute(2, 0, 3, 1, 4)
        mask = (items != 0)[:, None, None, :] & torch.tril(torch.ones(t, t)).bool()
        scores = (q @ k.transpose(-2, -1) / math.sqrt(4)).masked_fill(mask == 0, -1e9)
        x = self.norm(x + (scores.softmax(-1) @ v).transpose(1, 2).reshape(b, t, 12))
        return torch.sigmoid((x[:, -1] * self.items(target)).sum(-1))


@takes(source=IDS, target=Ragged(axis="target"), mask=Mask("source"))
class Translator(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.core = nn.Embedding(VOCABULARY, 8), nn.Transformer(8, 2, 1, 1, 16)

    def forward(self, source, target, mask):
        causal = nn.Transformer.generate_square_subsequent_mask(target.size(1))
        source, target = self.embed(source).transpose(0, 1), self.embed(target).transpose(0, 1)
        out = self.core(
            source,
            target,
            tgt_mask=causal,
            src_key_padding_mask=~mask,
            memory_key_padding_mask=~mask,
        )
        return out.transpose(0, 1) @ self.embed.weight.T


@takes(history=PADDED_IDS, categories=IDS, item=Dense())
class InterestNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.items, self.categories = nn.Embedding(VOCABULARY, 8), nn.Embedding(VOCABULARY, 8)
        self.score = nn.Sequential(nn.Linear(32, 9), nn.PReLU(), nn.Linear(9, 1))
        self.out = nn.Sequential(nn.BatchNorm1d(16), nn.Linear(16, 1))

    def forward(self, history, categories, item):
        keys, query = self.items(history) + self.categories(categories), self.items(item)
        queries = query.unsqueeze(1).expand(-1, keys.size(1), -1)
        scores = self.score(torch.cat([queries, keys, queries - keys, queries * keys], -1))
        weights = scores.squeeze(-1).masked_fill(history == 0, float("-inf")).softmax(dim=1)
        interest = torch.bmm(weights.unsqueeze(1), keys).squeeze(1)
        return self.out(torch.cat([interest, query], dim=1))


@takes(ids=Ragged(shortest=0), weights=Ragged(0, shortest=0), tags=Ragged(axis="tags", lowest=0))
class Bags(nn.Module):
    def __init__(self):
        super().__init__()
        self.weighted = nn.EmbeddingBag(VOCABULARY, 6, mode="sum")
        self.averaged = nn.EmbeddingBag(VOCABULARY, 6, padding_idx=0)

    def forward(self, ids, weights, tags):
        if ids.numel() == 0:  # which EmbeddingBag refuses
            return self.averaged(tags)
        return self.weighted(ids, per_sample_weights=weights) + self.averaged(tags)


@takes(premise=IDS, hypothesis=Ragged(axis="hypothesis"), lengths=Length("premise"))
class DoubleMatcher(nn.Module):
    """In float64, with one product of scores that is normalised both ways."""

    def __init__(self):
        super().__init__()
        self.embed, self.lstm = nn.Embedding(VOCABULARY, 6), nn.LSTM(6, 5, batch_first=True)
        self.double()

    def forward(self, premise, hypothesis, lengths):
        a, b = self.lstm(self.embed(premise))[0], self.lstm(self.embed(hypothesis))[0]
        scores = torch.einsum("bid,bjd->bij", a, b)
        a_aligned, b_aligned = scores.softmax(2) @ b, scores.softmax(1).transpose(1, 2) @ a
        last = a.gather(1, (lengths - 1).view(-1, 1, 1).expand(-1, 1, a.size(2))).squeeze(1)
        return torch.cat([(a - a_aligned).max(dim=1).values, (b * b_aligned).mean(1), last], -1)


@takes(words=PADDED_IDS, letters=Ragged(4))
class LetterTagger(nn.Module):
    """It counts its own lengths, and runs a GRU within each word."""

    def __init__(self):
        super().__init__()
        self.embed, self.spell = nn.Embedding(VOCABULARY, 5), nn.GRU(1, 3, batch_first=True)
        self.lstm = nn.LSTM(8, 6, batch_first=True, proj_size=4)

    def forward(self, words, letters):
        b, t, n = letters.shape
        spelt = self.spell(letters.view(b * t, n, 1))[1].view(b, t, 3)
        x = torch.cat([self.embed(words), spelt], 2)
        packed = pack_padded_sequence(x, words.ne(0).sum(1), True, enforce_sorted=False)
        return pad_packed_sequence(self.lstm(packed)[0], True)[0]


@takes(x=Ragged(4, shortest=3), lengths=Length("x"))
class Resampler(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Conv1d(4, 4, 3, 2, padding=1, padding_mode="reflect")
        self.norm, self.up = nn.GroupNorm(2, 4), nn.ConvTranspose1d(4, 2, 4, 2, 1)

    def forward(self, x, lengths):
        x = x * length_mask(lengths, int(lengths.max().item()))[..., None]
        x[:, 1:] = x[:, 1:] - x[:, :-1]
        y = self.up(self.norm(self.down(x.mT))).mT
        return y.cumsum(1), y.topk(2, dim=1).values, F.adaptive_avg_pool1d(x.mT, 3)


@takes(ids=PADDED_IDS)
class LocalAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.distances = nn.Embedding(VOCABULARY, 8), nn.Embedding(5, 2)

    def forward(self, ids):
        x = self.embed(ids).unflatten(2, (2, 4)).transpose(1, 2)
        places = torch.arange(ids.size(1))
        distance = places[None] - places[:, None]
        bias = self.distances(distance.clamp(-2, 2) + 2).permute(2, 0, 1)
        hidden = (distance.abs() > 3) | (ids == 0)[:, None, None]
        bias = torch.where(hidden, -math.inf, bias)
        return F.scaled_dot_product_attention(x, x, x, bias).transpose(1, 2)
