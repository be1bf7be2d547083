"""Converted modules give PyTorch's answers, on sequences that the conversion never saw."""

import functools
import subprocess
import sys

import numpy as np
import pytest
import torch

import lodserve
from lodserve import LoDTensor
from support.onnx_runtime import checked_export, run_onnx
from support.server import serving
from support.torch_modules import MODULES, Length, Mask, Ragged, build, draw


def sources(name, kind):
    return {key: each.of for key, each in MODULES[name][1].items() if isinstance(each, kind)}


def batch_for(name, count, seed):
    arguments = MODULES[name][1]
    return {
        key: LoDTensor.from_sequences(each)
        if isinstance(arguments[key], Ragged)
        else np.stack(each)
        for key, each in draw(arguments, count, np.random.default_rng(seed)).items()
    }


@functools.cache
def converted(name):
    derived = {"lengths": sources(name, Length), "masks": sources(name, Mask)}
    return lodserve.from_torch(build(name), batch_for(name, 2, seed=1), **derived)


def answers(name, batch):
    """The module's outputs for each sequence alone, flat, with any time axis first."""
    module = build(name).eval()
    for rows in zip(*batch.values(), strict=True):
        given = {key: torch.tensor(row)[None] for key, row in zip(batch, rows, strict=True)}
        for key, source in sources(name, Length).items():
            given[key] = torch.tensor([given[source].shape[1]])
        for key, source in sources(name, Mask).items():
            given[key] = torch.ones(given[source].shape[:2], dtype=torch.bool)
        result = module(**given)
        result = [result] if torch.is_tensor(result) else result
        tensors = result.values() if isinstance(result, dict) else result
        yield [each.detach().numpy().ravel() for each in tensors]


def assert_agrees(name, batch, results):
    by_sequence = zip(*results.values(), strict=True)
    for given, expected in zip(by_sequence, answers(name, batch), strict=True):
        for ours, theirs in zip(given, expected, strict=True):
            assert ours.dtype == theirs.dtype
            np.testing.assert_allclose(np.ravel(ours), theirs, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", MODULES)
def test_the_engine_and_onnx_runtime_agree_with_pytorch(name):
    model, batch = converted(name), batch_for(name, 7, seed=2)
    assert model.batches
    assert_agrees(name, batch, model.run(batch))
    tensors = model.check_inputs(batch)
    assert_agrees(name, batch, run_onnx(checked_export(model.graph), tensors))


def test_outputs_lose_the_batch_axis_and_are_ragged_if_they_have_time():
    def described(name):
        outputs = converted(name).outputs
        return {key: (each.declared_shape, each.lod_level) for key, each in outputs.items()}

    assert described("PackedTagger") == {"scores": ([None, 5], 1), "tags": ([None], 1)}
    assert described("TimeMajorGRU") == {"output_0": ([None, 3], 0), "output_1": ([None, 4, 7], 0)}
    assert described("CausalRecommender") == {"output": ([None], 0)}
    assert list(converted("TimeMajorGRU").inputs) == ["ids", "user"]


def test_masks_of_lengths_padding_and_batch_norm_leave_no_nodes():
    def ops_of(name):
        return [node.op.name for node in converted(name).graph.nodes]

    assert not {"where", "less", "slice", "transpose"} & {*ops_of("MeanEncoder")}
    assert not {"sequence_concat", "sequence_slice"} & {*ops_of("TemporalConvolutions")}
    assert ops_of("StridedSpeech")[:3] == ["sequence_conv", "relu", "max_pool1d"]


@pytest.mark.parametrize("name", ["KimCNN", "MeanEncoder", "StridedSpeech", "InterestNetwork"])
def test_a_usual_module_is_one_tape(name):
    assert [group.obstacle for group in converted(name).executor().groups] == [None]


def test_requests_with_a_class_token_can_share_a_batch():
    batch = batch_for("ClassTokenEncoder", 2, seed=3)
    assert converted("ClassTokenEncoder").estimate(batch).is_batchable


def test_a_sequence_shorter_than_every_kernel_pools_to_zeros():
    result = converted("KimCNN").run({"ids": LoDTensor.from_sequences([[1, 2]])})["output"]
    np.testing.assert_allclose(result[0], build("KimCNN").out.bias.detach())


def test_a_sequence_past_the_positions_is_refused():
    with pytest.raises(lodserve.InputError, match=r"inputs.ids: .*from 0 to 499"):
        converted("MeanEncoder").run({"ids": LoDTensor.from_sequences([[1] * 501])})


def test_a_saved_model_is_served_and_needs_no_pytorch(tmp_path):
    converted("InterestNetwork").save(tmp_path)
    batch = batch_for("InterestNetwork", 3, seed=3)
    with serving(f"din={tmp_path}") as server, lodserve.Client(server.url) as client:
        assert_agrees("InterestNetwork", batch, client.infer("din", batch))
    script = f"""
import sys
sys.modules["torch"] = None
import lodserve
model = lodserve.load({str(tmp_path)!r}, "numpy", precision="int8")
lodserve.export_onnx(model, {str(tmp_path / "model.onnx")!r})
lodserve.from_torch(None, {{}})
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "ModelError: from_torch needs PyTorch: pip install" in run.stderr
