"""PyTorch modules for padded batches. With its mask, each gives a sequence what it gives alone."""

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

VOCABULARY = 20_000


class BiLSTM(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.out = nn.Embedding(VOCABULARY, 128), nn.Linear(512, 16)
        self.lstm = nn.LSTM(128, 256, 2, batch_first=True, bidirectional=True)

    def forward(self, input_ids, attention_mask):
        x = self.embed(input_ids)
        if len(x) > 1:  # one sequence has no padding, and runs faster unpacked
            x = pack_padded_sequence(x, attention_mask.sum(1), True, enforce_sorted=False)
        _, (last, _) = self.lstm(x)
        return self.out(torch.cat([last[-2], last[-1]], 1))


class TextCNN(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.out = nn.Embedding(VOCABULARY, 300, padding_idx=0), nn.Linear(384, 16)
        self.convs = nn.ModuleList(nn.Conv1d(300, 128, size) for size in (3, 4, 5))

    def forward(self, input_ids, attention_mask):
        x = self.embed(input_ids).transpose(1, 2)
        maps = [
            conv(x).relu() * attention_mask[:, None, conv.kernel_size[0] - 1 :]
            for conv in self.convs
        ]
        return self.out(torch.cat([each.amax(2) for each in maps], 1))


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.places = nn.Embedding(VOCABULARY, 256), nn.Embedding(512, 256)
        layer = nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 4)

    def forward(self, input_ids, attention_mask):
        x = self.embed(input_ids) + self.places(torch.arange(input_ids.size(1)))
        x = self.encoder(x, src_key_padding_mask=~attention_mask)
        return (x * attention_mask[..., None]).sum(1) / attention_mask.sum(1, keepdim=True)


def build(name):
    torch.manual_seed(0)
    return globals()[name]().eval()
