"""Ranks a user's candidates and returns the ten best ids, then saves and exports the model.

    python examples/recommender.py [FOLDER]
    lodserve serve build/recommender

The weights are random. Ids may be any int64, and a request may give nothing but the candidates.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np

import lodserve
from lodserve import Input, LoDTensor, layers, ops

BUCKETS, WIDTH = 10_000, 16


def compose_recommender() -> lodserve.Model:
    random = np.random.default_rng(0)
    items, topics = (layers.Embedding(BUCKETS, WIDTH, seed=random) for _ in range(2))
    hidden = layers.Linear(4 * WIDTH, 32, act="relu", seed=random)
    score = layers.Linear(32, 1, seed=random)
    hashed = partial(ops.hash_bucket, num_buckets=BUCKETS)

    # A sequence for each user; and in `tags`, a sequence for each of a user's candidates.
    candidates = Input("candidates", [None], "int64", lod_level=1)
    history = Input("history", [None], "int64", lod_level=1, optional=True)
    interests = Input("interests", [None], "int64", lod_level=1, optional=True)
    strengths = Input("strengths", [None], lod_level=1, optional=True)
    tags = Input("tags", [None], "int64", lod_level=2, optional=True)

    recent = ops.sequence_truncate(history, maxlen=50, keep="last")
    user = [
        items.pool(hashed(recent), pool_type="average"),
        topics.pool(hashed(interests), strengths),
    ]
    features = [
        items(hashed(candidates)),
        topics.pool(hashed(tags)),
        ops.sequence_expand_as(ops.concat(user, axis=1), candidates),
    ]
    scores, places = ops.sequence_top_k(score(hidden(ops.concat(features, axis=1))), k=10)

    outputs = {"best": ops.sequence_gather(candidates, places), "scores": scores}
    return lodserve.compose(outputs, inputs=[candidates, history, interests, strengths, tags])


def main(folder: Path) -> None:
    model, random = compose_recommender(), np.random.default_rng(1)

    request = {
        "candidates": LoDTensor.from_sequences([random.integers(2**63, size=500)]),
        "history": LoDTensor.from_sequences([random.integers(2**63, size=80)]),
        "interests": LoDTensor.from_sequences([[12, 7001]]),
        "strengths": LoDTensor.from_sequences([[0.9, 0.2]]),
    }
    print("best:", model.run(request)["best"].data.tolist())

    model.save(folder / "recommender")
    lodserve.export_onnx(model, folder / "recommender.onnx")
    print(f"wrote {folder / 'recommender'} and {folder / 'recommender.onnx'}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build"))
