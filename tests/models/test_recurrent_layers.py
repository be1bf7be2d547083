"""Plain RNNs and projected LSTMs give what PyTorch's modules give on a packed sequence."""

import numpy as np
import pytest

import lodserve
from lodserve import Input, LoDTensor, layers
from support.cases import assert_outputs
from support.onnx_runtime import checked_export, run_onnx

torch = pytest.importorskip("torch")

LENGTHS = [3, 9, 1, 4]


def from_pytorch(module, rows, states):
    packed = torch.nn.utils.rnn.pack_sequence(torch.tensor(rows).split(LENGTHS), False)
    first = [torch.tensor(each).transpose(0, 1).contiguous() for each in states.values()]
    with torch.no_grad():
        hidden, last = module(packed, tuple(first) if len(first) > 1 else next(iter(first), None))
    hidden = LoDTensor.from_sequences(map(np.asarray, torch.nn.utils.rnn.unpack_sequence(hidden)))
    last = last if isinstance(last, tuple) else [last]
    return [hidden, *(LoDTensor(each.transpose(0, 1).numpy()) for each in last)]


@pytest.mark.parametrize(
    ("kind", "form", "widths"),
    [
        ("RNN", {}, {}),
        ("RNN", {"nonlinearity": "relu", "bias": False}, {"h_0": 21}),
        ("RNN", {"num_layers": 2, "bidirectional": True}, {"h_0": 21}),
        ("LSTM", {"proj_size": 4, "bias": False}, {}),
        ("LSTM", {"proj_size": 4, "num_layers": 2, "bidirectional": True}, {"h_0": 4, "c_0": 21}),
    ],
)
@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_gives_pytorchs_answers(kind, form, widths, backend):
    torch.manual_seed(0)
    module, random = getattr(torch.nn, kind)(3, 21, **form), np.random.default_rng(0)
    passes = module.num_layers * (1 + module.bidirectional)
    rows = random.normal(size=(sum(LENGTHS), 3)).astype("float32")
    states = {
        name: random.normal(size=(len(LENGTHS), passes, width)).astype("float32")
        for name, width in widths.items()
    }
    want = dict(zip(("hidden", "h_n", "c_n"), from_pytorch(module, rows, states), strict=False))

    options = {"nonlinearity": module.nonlinearity} if kind == "RNN" else {}
    layer = getattr(layers, kind).from_state_dict(module.state_dict(), **options)
    symbols = {name: Input(name, [None, passes, width]) for name, width in widths.items()}
    results = layer(Input("x", [None, 3], lod_level=1), **symbols, return_state=True)
    model = lodserve.compose(dict(zip(want, results, strict=True)), backend=backend)
    inputs = {"x": LoDTensor(rows, lengths=LENGTHS)} | {k: LoDTensor(v) for k, v in states.items()}
    assert model.batches
    assert_outputs(model.run(inputs), want)
    assert_outputs(run_onnx(checked_export(model.graph), inputs), want)
