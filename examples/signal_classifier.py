"""Composes a classifier of three-axis signals of any length, tries it, and saves it.

python examples/signal_classifier.py [FOLDER]
lodserve serve build/signals
"""

import sys
from pathlib import Path

import numpy as np

import lodserve
from lodserve import Input, LoDTensor, layers, ops


def classifier() -> lodserve.Model:
    """The weights are random. Trained ones can come from PyTorch, by `lodserve.from_torch`."""
    x = layers.Conv1d(3, 16, 7, stride=2, seed=0)(Input("samples", [None, 3], lod_level=1))
    x = ops.max_pool1d(ops.relu(x), kernel_size=2)
    x = ops.relu(layers.Conv1d(16, 32, 3, padding="same", dilation=2, seed=1)(x))
    # A signal too short for a window has no rows left, and pools to zeros.
    summary = ops.sequence_pool(x, pool_type="average")
    return lodserve.compose({"classes": ops.softmax(layers.Linear(32, 4, seed=2)(summary))})


def main(folder: Path) -> None:
    model, rng = classifier(), np.random.default_rng(0)
    signals = [rng.standard_normal((length, 3), "float32") for length in (40, 3000, 175)]
    classes = model.run({"samples": LoDTensor.from_sequences(signals)})["classes"]
    for signal, scores in zip(signals, classes.data, strict=True):
        print(f"{len(signal):>4} samples: class {scores.argmax()}, with {scores.max():.2f}")
    model.save(folder / "signals")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build"))
