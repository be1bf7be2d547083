"""The examples in the ops' declarations, whose numbers are written out there."""

import numpy as np
import pytest

from lodserve import LoDTensor, ops


@pytest.mark.parametrize("op", ops.all_ops().values(), ids=lambda op: op.name)
def test_examples_hold(op, backend):
    assert op.doc
    assert op.examples
    for example in op.examples:
        results = op.bind_example(example).run(backend).values()
        for got, want in zip(results, map(LoDTensor, example.gives), strict=True):
            assert (got.shape, got.lod, got.dtype.kind) == (want.shape, want.lod, want.dtype.kind)
            np.testing.assert_allclose(got.data, want.data, rtol=1e-5, atol=1e-6)
