"""A model with optional inputs, and requests whose answers are worked out by hand."""

import itertools

import numpy as np

from lodserve import Input, LoDTensor, compose, ops

MARKS = {"tags": "history", "genres": "candidates", "words": "candidates"}
REQUIRED = {
    "history": LoDTensor.from_sequences([[1, 2], []]),
    "candidates": LoDTensor.from_sequences([[3, 4], [5]]),
}
# Each optional input, and what it adds to the scores of the three candidates.
FEATURES = {
    "tags": (LoDTensor.from_sequences([[], [10, 20]]), [0, 0, 30]),
    "genres": (LoDTensor([100, 200, 300], lengths=[[2, 1], [1, 0, 2]]), [100, 0, 500]),
    "words": (LoDTensor([1000], lengths=[[2, 1], [0, 1, 0]]), [0, 1000, 0]),
}


def scorer(backend="numpy"):
    """A candidate's score is the sum of its id, its user's ids and its features' ids."""
    table = np.arange(1001, dtype="float32")[:, None]

    def total(ids):
        return ops.sequence_pool(ops.embedding(ids, table), pool_type="sum")

    history, candidates = (Input(name, [None], "int64", 1) for name in REQUIRED)
    tags = Input("tags", [None], "int64", 1, optional=True)
    genres, words = (Input(n, [None], "int64", 2, optional="candidates") for n in [*MARKS][1:])
    user = ops.sequence_expand_as(total(tags) + total(history), candidates)
    score = user + ops.embedding(candidates, table) + total(genres) + total(words)
    return compose({"score": score}, backend=backend)


def every_request():
    """The inputs and the outputs for each choice of features."""
    for count in range(len(FEATURES) + 1):
        for names in itertools.combinations(FEATURES, count):
            scores = np.sum([[6, 7, 5], *(FEATURES[name][1] for name in names)], 0, "float32")
            inputs = REQUIRED | {name: FEATURES[name][0] for name in names}
            yield inputs, {"score": LoDTensor(scores[:, None], lengths=[2, 1])}
