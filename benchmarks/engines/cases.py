"""The work that is timed, and the peers that each piece is timed beside."""

import json
import os
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from lodserve.loading import read_model

from . import texts
from .agreement import same_directions, same_numbers, same_tags
from .widening import VOCABULARY, widen

SAMPLES = Path(__file__).parents[2] / "tests" / "data" / "paddle"
# Each sample's sizes are multiplied by this: senta_bow's vectors become 128 wide, for one.
WIDENING = {
    "senta_bow": 8,
    "senta_cnn": 8,
    "senta_bilstm": 10,
    "stacked_lstm": 16,
    "attention_lstm": 32,
    "ctr_dnn": 10,
    "decoder_step": 32,
    "din": 10,
    "doc_hierarchy": 10,
    "pool1d_net": 16,
}
SAVED_BY_PADDLE_2 = ("din", "doc_hierarchy", "pool1d_net")

# The tokens of each text, and the sizes of bucket that a peer tries.
QUERY = [12], [1]
SENTENCES = np.linspace(8, 64, 32).round(), [1, 4, 8, 32]
FEW_SENTENCES = np.linspace(8, 64, 16).round(), [1, 4, 8]
PASSAGES = [10, 12, 15, 18, 22, 26, 31, 37, 44, 53, 65, 80, 100, 130, 180, 256], [1, 2, 4]
DOCUMENT = [2048], [1]


@dataclass
class Case:
    name: str
    kind: str
    arrays: Callable[[], dict[str, np.ndarray]]
    settings: dict = field(default_factory=dict)
    engines: tuple[str, ...] = ("torch", "onnxruntime", "numpy", "machine")
    agreement: Callable[[np.ndarray, np.ndarray], bool] = same_numbers
    rounds: int = 5


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, "float32")


def offsets(count, mean):
    """Log-normal lengths, as those of sentences are; a lone sequence has the mean length."""
    lengths = np.random.default_rng(count).lognormal(np.log(mean) - 0.18, 0.6, count)
    return np.cumsum([0, *(np.ceil(lengths) if count > 1 else [mean])]).astype("int64")


def rows(lod, width):
    return {"x": normal(lod[-1], width), "x.lod0": lod}


def sentences(folder, count=None):
    """`count` recorded sentences, or all; a lone one is of the median length."""
    found = []
    for case in json.loads((folder / "cases.json").read_bytes()):
        (words,) = case["inputs"].values()
        found += np.split(np.array(words["data"], "int64"), words["lod"][0][1:-1])
    median = sorted(found, key=len)[len(found) // 2]
    picked = [median] if count == 1 else (found * 4)[: count or len(found)]
    lod = np.cumsum([0, *map(len, picked)])
    return {"words": np.concatenate(picked)[:, None], "words.lod0": lod}


def requests(name, folder, batch):
    """A batch for a sample model, which is widened into `folder` first."""
    if not folder.exists():
        fixed = (2, 3) if name == "pool1d_net" else ()
        widen(SAMPLES / name / "model", WIDENING[name], folder, fixed)
    rng, arrays = np.random.default_rng(0), {}
    for input_name, declared in read_model(folder).graph.inputs.items():
        count = batch
        for level in range(declared.lod_level):
            is_short = name == "ctr_dnn" or level < declared.lod_level - 1
            arrays[f"{input_name}.lod{level}"] = lod = offsets(count, 4 if is_short else 30)
            count = lod[-1]
        shape = [count, *(size or 200 for size in declared.declared_shape[1:])]
        is_ids = declared.dtype.kind == "i"
        arrays[input_name] = rng.integers(VOCABULARY, size=shape) if is_ids else normal(*shape)
    return arrays


def model_cases(workspace: Path) -> Iterator[Case]:
    peers = ("paddle", "old_paddle", "onnxruntime")
    if lac := os.environ.get("LODSERVE_LAC_DIR"):
        for batch in (1, 64, 640):
            arrays, path = partial(sentences, Path(lac), batch), {"path": f"{lac}/model"}
            engines = peers + ("two_threads",) * (batch > 1)
            yield Case(f"lac_seg, batch {batch}", "model", arrays, path, engines)
            if batch < 640:
                name, settings = f"lac_seg int8, batch {batch}", path | {"precision": "int8"}
                yield Case(name, "model", arrays, settings, ("paddle",), same_tags)
    for name in WIDENING:
        # Paddle 2 has no lstm_unit, and Paddle 1 cannot read what Paddle 2 saved.
        unable = "paddle" if name == "decoder_step" else "old_paddle" * (name in SAVED_BY_PADDLE_2)
        engines = tuple(peer for peer in peers if peer != unable)
        for batch in (1, 64):
            arrays = partial(requests, name, workspace / name, batch)
            path = {"path": str(workspace / name)}
            yield Case(f"{name}, batch {batch}", "model", arrays, path, engines)


def save_with_paddle(python: Path, script: str, folder: Path) -> None:
    if not folder.exists():
        path = Path(__file__).parents[1] / script
        subprocess.run([python, "-W", "ignore", path, folder], check=True)


def tagger_cases(folder: Path, python: Path) -> Iterator[Case]:
    """`python` has Paddle 2, which first saves the model in `folder`."""

    def padded(batch):
        save_with_paddle(python, "paddle_tagger.py", folder)
        lengths = np.diff(offsets(batch, 30))
        words = np.random.default_rng(0).integers(20_000, size=(batch, lengths.max()))
        return {"words": words, "lengths": lengths}

    for batch in (1, 64):
        arrays, engines = partial(padded, batch), ("paddle", "onnxruntime")
        yield Case(f"rnn_tagger, batch {batch}", "model", arrays, {"path": str(folder)}, engines)


def recogniser_cases(folder: Path, python: Path) -> Iterator[Case]:
    """`python` has Paddle 3, which first saves the model in `folder`."""

    def images(batch):
        save_with_paddle(python, "paddle_recogniser.py", folder)
        return {"x": normal(batch, 3, 48, 320)}

    for batch in (1, 8):
        arrays, engines = partial(images, batch), ("new_paddle", "onnxruntime")
        yield Case(f"json_ocr, batch {batch}", "model", arrays, {"path": str(folder)}, engines)


def encoder_cases(models: Path) -> Iterator[Case]:
    """From ids to vectors. `models` is what convert_models.py wrote."""

    def case(model, label, work, engines, precision="float32"):
        lengths, buckets = work
        shuffled = np.random.default_rng(0).permutation(lengths).astype(int).tolist()
        arrays = partial(texts.of_lengths, models / model / "hub", shuffled)
        settings = {"folder": str(models / model), "precision": precision, "buckets": buckets}
        if precision == "int8":
            name = f"{model} int8, {label}"
            return Case(name, "encoder", arrays, settings, engines, same_directions)
        return Case(f"{model}, {label}", "encoder", arrays, settings, engines)

    everywhere = ("onnxruntime", "openvino", "sentence_transformers", "machine", "two_threads")
    for label, work in (
        ("one query", QUERY),
        ("32 sentences", SENTENCES),
        ("16 passages", PASSAGES),
    ):
        from_ids = case("MiniLM", label, work, (*everywhere, "ctranslate2", "export"))
        yield replace(from_ids, settings=from_ids.settings | {"one_call": True}, rounds=10)
        name, engines = f"MiniLM from text, {label}", ("sentence_transformers",)
        yield Case(name, "embed", from_ids.arrays, from_ids.settings, engines)
        yield replace(
            case("MiniLM", label, work, ("onnxruntime", "ctranslate2"), "int8"), rounds=10
        )
    # CTranslate2 reads neither of these families.
    yield case("MPNet", "one query", QUERY, everywhere)
    yield replace(case("MPNet", "16 sentences", FEW_SENTENCES, everywhere), rounds=3)
    yield replace(case("ModernBERT", "2,048 tokens", DOCUMENT, everywhere), rounds=2)


def pooling_cases() -> Iterator[Case]:
    for count, mean, width, pool_types in (
        (4096, 50, 128, ("sum", "average", "max")),
        (4096, 50, 100, ("sum", "max")),
        (100_000, 5, 16, ("sum", "average", "max")),
        (32, 30, 128, ("sum", "max")),
        (1, 2, 8, ("sum",)),
    ):
        for pool_type in pool_types:
            name = f"{pool_type} pool, {count} × {mean} × {width}"
            arrays, settings = partial(rows, offsets(count, mean), width), {"pool_type": pool_type}
            yield Case(name, "pool", arrays, settings, ("torch", "paddle", "machine"))


def expansion_cases() -> Iterator[Case]:
    def arrays(width):
        lod = offsets(4096, 50)
        return {"x": normal(4096, width), "y": normal(lod[-1], 1), "y.lod0": lod}

    for width, in_model in ((128, False), (128, True), (100, True)):
        name = f"expand{' in a model' * in_model}, 4096 × 50 × {width}"
        yield Case(name, "expand", partial(arrays, width), {"in_model": in_model})


def recurrent_cases() -> Iterator[Case]:
    def step(batch, width):
        states = dict(zip(("x", "hidden", "cell"), normal(3, batch, width), strict=True))
        return states | {"weight": normal(2 * width, 4 * width) / 20, "bias": normal(4 * width)}

    for in_model in (True, False):
        for batch in (1, 256):
            name = f"lstm_unit{' in a model' * in_model}, B = {batch}, H = 256"
            yield Case(name, "lstm_unit", partial(step, batch, 256), {"in_model": in_model})

    def layer(lod, gates, width):
        names = ("weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0")
        weights = *normal(2, gates * width, width) / width**0.5, *normal(2, gates * width)
        return rows(lod, width) | dict(zip(names, weights, strict=True))

    skewed = np.cumsum([0, 8000, *[5] * 63])
    for cell, gates in (("LSTM", 4), ("GRU", 3)):
        for label, lod, width in (
            ("1 × 30", offsets(1, 30), 128),
            ("64 × 30", offsets(64, 30), 128),
            ("64 × 30", offsets(64, 30), 100),
            ("64 × 30", offsets(64, 30), 300),
            ("640 × 30", offsets(640, 30), 128),
            ("8000 + 63 × 5", skewed, 128),
        ):
            engines = Case.engines + ("two_threads",) * label.startswith("64")
            arrays = partial(layer, lod, gates, width)
            yield Case(
                f"{cell}, {label}, H = {width}", "recurrence", arrays, {"cell": cell}, engines
            )


def window_cases() -> Iterator[Case]:
    for label, shape, attrs in (
        ("k 3, s 2", (64, 256, 1024), {"kernel_size": 3, "stride": 2}),
        ("k 3, s 2", (16, 100, 333), {"kernel_size": 3, "stride": 2}),
        ("k 5, s 1, p 2", (16, 100, 333), {"kernel_size": 5, "stride": 1, "padding": 2}),
        ("k 3, s 2, mask", (16, 100, 333), {"kernel_size": 3, "stride": 2, "return_mask": True}),
        ("to 16", (64, 256, 1024), {"output_size": 16}),
        ("to 7", (16, 100, 333), {"output_size": 7}),
    ):
        for how in ("max",) if "return_mask" in attrs else ("max", "avg"):
            op = f"{'adaptive_' * ('output_size' in attrs)}{how}_pool1d"
            name = f"{op}, {label}, {' × '.join(map(str, shape))}"
            yield Case(name, "pool1d", lambda s=shape: {"x": normal(*s)}, {"op": op, **attrs})


def signal_cases() -> Iterator[Case]:
    """64 signals: the median has about 250 rows, and the longest about 5,000."""
    lengths = 10 + np.random.default_rng(0).lognormal(np.log(250), 1.5, 64).astype("int64")
    lod, peers = np.cumsum([0, *lengths]), ("torch",)

    def with_weight(width, shape):
        return rows(lod, width) | {"weight": normal(*shape) / (shape[1] * shape[2]) ** 0.5}

    for width in (3, 128):
        for how in ("max", "avg"):
            name = f"ragged {how}_pool1d, k 3, s 2, {width} channels"
            yield Case(
                name, "signal_pool", partial(rows, lod, width), {"op": f"{how}_pool1d"}, peers
            )
    for label, width, shape, attrs in (
        ("1 to 64", 1, (64, 1, 10), {"stride": 5, "padding": 0}),
        ("80 to 256", 80, (256, 80, 3), {"stride": 2, "padding": 1}),
        ("256 depthwise", 256, (256, 1, 15), {"stride": 2, "padding": 7, "groups": 256}),
    ):
        name = f"ragged convolution, k {shape[2]}, s {attrs['stride']}, {label}"
        yield Case(name, "signal_conv", partial(with_weight, width, shape), attrs, peers)


def feature_cases() -> Iterator[Case]:
    """Each feature has a table of its own, and about five ids for each candidate."""

    def arrays(width, is_weighted):
        rng, found = np.random.default_rng(0), {}
        for feature in range(20):
            lod = np.cumsum([0, *rng.poisson(5, 500)])
            found[f"table{feature}"] = rng.standard_normal((20_000, width), "float32")
            found |= {
                f"ids{feature}": rng.integers(20_000, size=lod[-1]),
                f"ids{feature}.lod0": lod,
            }
            if is_weighted:
                found[f"weights{feature}"] = rng.random(lod[-1], "float32")
                found[f"weights{feature}.lod0"] = lod
        return found

    for width, is_weighted in ((16, False), (16, True), (64, False)):
        name = f"20 pooled id features of 500 candidates, {width} wide{', weighted' * is_weighted}"
        yield Case(name, "features", partial(arrays, width, is_weighted), {"count": 20}, ("torch",))


def module_cases() -> Iterator[Case]:
    """64 texts: the median has about 35 tokens, and the longest about 250."""
    random = np.random.default_rng(0)
    lod = np.cumsum([0, *(5 + random.lognormal(np.log(28), 1.1, 64).astype("int64"))])
    arrays = {"input_ids": random.integers(1, 20_000, lod[-1]), "input_ids.lod0": lod}
    for name in ("BiLSTM", "TextCNN", "Transformer"):
        settings = {"name": name, "buckets": [1, 2, 4, 8, 16, 32, 64]}
        yield Case(f"from_torch {name}, 64 texts", "module", arrays.copy, settings, ("torch",))


def all_cases(workspace: Path, models: Path) -> Iterator[Case]:
    if models.exists():
        yield from encoder_cases(models)
    yield from model_cases(workspace)
    yield from module_cases()
    if (python := models.parent / "paddle" / "bin" / "python").exists():
        yield from tagger_cases(workspace / "rnn_tagger", python)
    if (python := models.parent / "new_paddle" / "bin" / "python").exists():
        yield from recogniser_cases(workspace / "json_ocr", python)
    for family in (pooling_cases, expansion_cases, recurrent_cases, window_cases, signal_cases):
        yield from family()
    yield from feature_cases()
