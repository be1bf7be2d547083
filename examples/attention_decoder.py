"""Composes one step of an attention decoder, then runs, saves and exports it.

    python examples/attention_decoder.py [FOLDER]
    lodserve serve build/decoder

The weights are random. Sources of any lengths share a batch, with no padding and no mask.
"""

import sys
from pathlib import Path

import numpy as np

import lodserve
from lodserve import Input, LoDTensor, layers, ops

VOCABULARY, SOURCE_WIDTH, STATE_WIDTH, WORD_WIDTH, ATTENTION_WIDTH = 16, 4, 3, 6, 8


def compose_decoder_step() -> lodserve.Model:
    random = np.random.default_rng(0)
    keys = layers.Linear(SOURCE_WIDTH, ATTENTION_WIDTH, seed=random)
    query = layers.Linear(STATE_WIDTH, ATTENTION_WIDTH, seed=random)
    score = layers.Linear(ATTENTION_WIDTH, 1, seed=random)
    embed = layers.Embedding(VOCABULARY, WORD_WIDTH, seed=random)
    step = layers.LSTMUnit(SOURCE_WIDTH + WORD_WIDTH, STATE_WIDTH, forget_bias=1.0, seed=random)
    project = layers.Linear(STATE_WIDTH, VOCABULARY, seed=random)

    # A row for each source token; the others have a row for each source.
    source = Input("source", [None, SOURCE_WIDTH], lod_level=1)
    word = Input("word", [None], "int64")
    hidden = Input("hidden", [None, STATE_WIDTH])
    cell = Input("cell", [None, STATE_WIDTH])

    # A sum has the LoD of its first term, so the ragged one goes first.
    energy = ops.tanh(keys(source) + ops.sequence_expand(query(hidden), source))
    attention = ops.sequence_softmax(score(energy))
    context = ops.sequence_pool(source * attention, pool_type="sum")
    next_hidden, next_cell = step(ops.concat([context, embed(word)], axis=1), hidden, cell)

    outputs = {
        "probabilities": ops.softmax(project(next_hidden)),
        "next_hidden": next_hidden,
        "next_cell": next_cell,
        "attention": attention,
    }
    return lodserve.compose(outputs, inputs=[source, word, hidden, cell])


def main(folder: Path) -> None:
    model = compose_decoder_step()

    source = LoDTensor(np.random.default_rng(1).normal(size=(5, SOURCE_WIDTH)), lengths=[3, 2])
    zeros = np.zeros((2, STATE_WIDTH))
    result = model.run({"source": source, "word": [0, 0], "hidden": zeros, "cell": zeros})
    for weights in result["attention"].to_sequences():
        print("attention:", weights.ravel())

    model.save(folder / "decoder")
    lodserve.export_onnx(model, folder / "decoder.onnx")
    print(f"wrote {folder / 'decoder'} and {folder / 'decoder.onnx'}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build"))
