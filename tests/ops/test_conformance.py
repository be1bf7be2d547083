"""Every op against the values that PaddlePaddle computed."""

import pytest

from lodserve import InputError, ops
from support.cases import assert_outputs, error_cases, tensors, value_cases


@pytest.mark.parametrize(("name", "case"), value_cases())
def test_gives_paddles_values(name, case, backend):
    op, want = getattr(ops, name), tensors(case["outputs"])
    extra = {"return_index": True} if "max_index" in want else {}
    result = op(**tensors(case["inputs"]), **case["attrs"], **extra, backend=backend)
    got = result._asdict() if isinstance(result, tuple) else {op.outputs[0]: result}
    assert_outputs(got, want)


@pytest.mark.parametrize(("name", "case"), error_cases())
def test_refuses_mistakes(name, case, backend):
    with pytest.raises(InputError) as refusal:
        getattr(ops, name)(**tensors(case["inputs"]), **case["attrs"], backend=backend)
    assert refusal.value.field
