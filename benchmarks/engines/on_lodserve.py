"""lodserve, through its public API with every check on."""

import numpy as np

import lodserve
from lodserve import Input, LoDTensor, compose, layers, ops

VERSION = lodserve.__version__


def _ragged(arrays, name):
    levels = [arrays[key] for key in (f"{name}.lod0", f"{name}.lod1") if key in arrays]
    return LoDTensor(arrays[name], levels)


def _running(model, arrays):
    """The tensors are made anew for each call, as a caller would have to."""
    return {"": lambda: list(model.run({n: _ragged(arrays, n) for n in model.inputs}).values())}


def model(arrays, path, precision="float32"):
    return _running(lodserve.load(path, precision=precision), arrays)


def encoder(arrays, folder, precision, **_):
    return model(arrays, f"{folder}/hub", precision)


def embed(arrays, folder, precision, **_):
    loaded, texts = lodserve.load(f"{folder}/hub", precision=precision), arrays["texts"].tolist()
    return {"": lambda: loaded.embed(texts)}


def module(arrays, name, buckets):
    from torch_modules import build  # only these cases need PyTorch

    example = {"input_ids": _ragged(arrays, "input_ids")[:1]}
    masks = {"attention_mask": "input_ids"}
    return _running(lodserve.from_torch(build(name), example, masks=masks), arrays)


def pool(arrays, pool_type):
    x = _ragged(arrays, "x")
    return {"": lambda: ops.sequence_pool(x, pool_type=pool_type)}


def expand(arrays, in_model):
    if not in_model:
        y = _ragged(arrays, "y")
        return {"": lambda: ops.sequence_expand(arrays["x"], y)}
    x, y = Input("x", [None, arrays["x"].shape[1]]), Input("y", [None, 1], lod_level=1)
    return _running(compose({"out": ops.sequence_expand(x, y)}), arrays)


def lstm_unit(arrays, in_model):
    names, weights = ("x", "hidden", "cell"), (arrays["weight"], arrays["bias"])
    if not in_model:
        return {"": lambda: ops.lstm_unit(*(arrays[name] for name in names), *weights)}
    inputs = {name: Input(name, [None, arrays[name].shape[1]]) for name in names}
    step = compose(dict(zip("hc", ops.lstm_unit(*inputs.values(), *weights), strict=True)))
    feed = {name: arrays[name] for name in names}
    return {"": lambda: list(step.run(feed).values())}


def recurrence(arrays, cell):
    state = {name: array for name, array in arrays.items() if name.endswith("_l0")}
    layer = getattr(layers, cell).from_state_dict(state)
    x = Input("x", [None, layer.input_size], lod_level=1)
    return _running(compose({"out": layer(x)}), arrays)


def pool1d(arrays, op, **attrs):
    function = getattr(ops, op)
    return {"": lambda: function(arrays["x"], **attrs)}


def _skewed_and_even(layer, arrays):
    """The second way has the same rows, in sequences of one length."""
    x, lod = arrays["x"], arrays["x.lod0"]
    model = compose({"out": layer(Input("x", [None, x.shape[1]], lod_level=1))})
    even = {"x": x, "x.lod0": np.linspace(0, len(x), len(lod)).astype("int64")}
    return _running(model, arrays) | {"even": _running(model, even)[""]}


def signal_pool(arrays, op):
    return _skewed_and_even(lambda x: getattr(ops, op)(x, kernel_size=3, stride=2), arrays)


def signal_conv(arrays, **attrs):
    filters, _, size = arrays["weight"].shape
    weight = arrays["weight"].T.reshape(-1, filters)
    return _skewed_and_even(
        lambda x: ops.sequence_conv(x, weight, filter_size=size, **attrs), arrays
    )


def features(arrays, count):
    def pooled(n):
        table, ids = arrays[f"table{n}"], Input(f"ids{n}", [None], "int64", lod_level=1)
        weights = Input(f"weights{n}", [None], lod_level=1) if f"weights{n}" in arrays else None
        return layers.Embedding(*table.shape, weight=table).pool(ids, weights)

    model = compose({"out": ops.concat([*map(pooled, range(count))], axis=1)})
    feed = {name: _ragged(arrays, name) for name in model.inputs}
    return {"": lambda: model.run(feed)["out"]}
