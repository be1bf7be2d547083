"""Projected LSTMs and the scores of CRF paths, against Paddle's answers."""

import numpy as np
import pytest

from lodserve import LoDTensor, ops

LSTMP = {
    "x": LoDTensor(
        [
            [0.1, -0.1, 0.6, 0.1, -0.5, 0.4, 1.3, 0.9],
            [-0.7, -1.3, -0.6, 0.0, -2.3, -0.2, -1.2, -0.7],
            [-0.5, -0.3, 0.4, 1.0, -0.1, 1.4, -0.7, 0.4],
        ],
        lengths=[1, 2],
    ),
    "weight": [[0.9, 0.1, -0.7, -0.9, -0.5, 0.2, -1.0, -0.2]],
    "proj_weight": [[-0.2], [0.5]],
    "bias": [[0.2, 0.4, -0.7, -0.1, 0.8, 1.5, -1.3, 1.5, 1.3, 0.8, 0.3, -0.3, 1.5, 2.0]],
    "h_0": [[1.8], [1.3]],
    "c_0": [[0.4, -1.2], [-0.0, 0.7]],
}
EMISSIONS = [
    [[-1.3, 0.4, 0.4], [0.7, -1.2, -0.7], [-0.4, -1.2, 1.7]],
    [[-0.5, 0.3, -0.3]],
    [],
    [[1.0, -0.6, 1.8], [-1.3, -0.7, 0.9]],
]
MOVES = [[-0.6, -0.4, -1.1], [-1.3, 0.6, 0.6], [1.3, -0.8, 1.7]]


@pytest.mark.parametrize(
    ("attrs", "projection", "cell"),
    [
        (
            {"is_reverse": True, "cell_clip": 0.5, "proj_clip": 0.1},
            [-0.1, -0.0030581, 0.1],
            [0.4417462, -0.5, -0.0633262, -0.0113358, 0.1611064, 0.5],
        ),
        (
            {"proj_activation": "identity"},
            [-0.2057777, 0.1272131, 0.1813864],
            [0.4417462, -1.0871334, 0.0578288, 0.3426635, -0.039387, 0.4067922],
        ),
    ],
)
def test_lstmp_gives_the_answers_of_paddle_1_8(attrs, projection, cell, backend):
    got = ops.dynamic_lstmp(**LSTMP, **attrs, backend=backend)
    np.testing.assert_allclose(got.projection.data.ravel(), projection, atol=1e-6)
    np.testing.assert_allclose(got.cell.data.ravel(), cell, atol=1e-6)


@pytest.mark.parametrize(
    ("ends", "path", "score"),
    [
        ([MOVES[-1], MOVES[-2]], [2, 2, 2, 2, 2, 2], [7.1, 2.0, 0, 6.7]),
        ([[0.0] * 3] * 2, [2, 2, 2, 1, 2, 2], [4.8, 0.3, 0, 4.4]),
    ],
)
def test_a_path_has_the_score_of_paddle_2s_viterbi_decode(ends, path, score, backend):
    x, transition = LoDTensor.from_sequences(EMISSIONS), [*ends, *MOVES]
    got = ops.crf_decoding(x, transition, return_score=True, backend=backend)
    np.testing.assert_allclose(got.score.data, score, atol=1e-6)
    assert got.out.data.ravel().tolist() == path
    assert ops.crf_decoding(x, transition, backend=backend).data.ravel().tolist() == path
