"""Records tests/data/torch with PyTorch: a state dict, and what its modules make of ragged batches.

python tests/recording/torch_layers.py
"""

import json
from itertools import accumulate
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn.utils.rnn import pack_sequence, unpack_sequence

FOLDER = Path(__file__).parent.parent / "data" / "torch"
LENGTHS = [3, 1, 7, 3]
FORMS = {
    "plain": {},
    "no_bias": {"bias": False},
    "stacked": {"num_layers": 3},
    "both_ways": {"bidirectional": True},
    "stacked_both_ways": {"num_layers": 2, "bidirectional": True},
    "float64": {"bidirectional": True, "dtype": torch.float64},
}


def dense(tensor):
    dtype = str(tensor.dtype).removeprefix("torch.")
    data = [float(f"{n:.8g}") if dtype == "float32" else n for n in tensor.flatten().tolist()]
    return {"dtype": dtype, "shape": list(tensor.shape), "data": data}


def ragged(sequences):
    return dense(torch.cat(sequences)) | {"lod": [[0, *accumulate(map(len, sequences))]]}


def batch_first(names, states):
    return {name: dense(each.transpose(0, 1)) for name, each in zip(names, states, strict=False)}


def recurrent_case(prefix, module, with_state):
    dtype, is_lstm = module.weight_ih_l0.dtype, isinstance(module, nn.LSTM)
    x = [torch.randn(length, module.input_size, dtype=dtype) for length in LENGTHS]
    shape = module.num_layers * (1 + module.bidirectional), len(x), module.hidden_size
    first = [torch.randn(shape, dtype=dtype) for _ in range(1 + is_lstm) if with_state]
    given = None if not first else tuple(first) if is_lstm else first[0]
    hidden, last = module(pack_sequence(x, enforce_sorted=False), given)
    return {
        "layer": type(module).__name__,
        "prefix": prefix,
        "inputs": {"x": ragged(x)} | batch_first(["h_0", "c_0"], first),
        "outputs": {"hidden": ragged(unpack_sequence(hidden))}
        | batch_first(["h_n", "c_n"], last if is_lstm else [last]),
    }


def rowwise_case(prefix, module, x):
    return {
        "layer": type(module).__name__,
        "prefix": prefix,
        "inputs": {"x": ragged(x)},
        "outputs": {"out": ragged([module(each) for each in x])},
    }


@torch.no_grad()
def record():
    torch.manual_seed(0)
    modules = nn.ModuleDict(
        {
            "lstm": nn.ModuleDict({name: nn.LSTM(3, 5, **form) for name, form in FORMS.items()}),
            "gru": nn.ModuleDict({name: nn.GRU(3, 5, **form) for name, form in FORMS.items()}),
            "linear": nn.Linear(3, 5),
            "square": nn.Linear(3, 3, bias=False),
            "embedding": nn.Embedding(9, 3, padding_idx=0),
            "projected": nn.LSTM(3, 5, proj_size=2),
            "narrow": nn.Linear(3, 5, dtype=torch.bfloat16),
        }
    )
    # Wider than PyTorch's own draw, so that each gate counts; and the padding row is not zero.
    for parameter in modules.parameters():
        parameter.uniform_(-1, 1)
    cases = [
        recurrent_case(f"{kind}.{name}", module, with_state)
        for kind in ("lstm", "gru")
        for name, module in modules[kind].items()
        for with_state in (False, True)
    ]
    rows, ids = torch.randn(sum(LENGTHS), 3), torch.arange(sum(LENGTHS)) % 9
    for name, x in (("linear", rows), ("square", rows), ("embedding", ids)):
        cases.append(rowwise_case(name, modules[name], x.split(LENGTHS)))

    FOLDER.mkdir(exist_ok=True)
    source = {"source": f"torch {torch.__version__}"}
    save_file(modules.state_dict(), FOLDER / "layers.safetensors", source)
    lines = ",\n".join(json.dumps(source | case, separators=(",", ":")) for case in cases)
    (FOLDER / "cases.json").write_text(f"[\n{lines}\n]\n")


if __name__ == "__main__":
    record()
