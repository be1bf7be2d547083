"""What crosses between the host and the device, and what happens when memory runs out."""

import doctest
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hostshim import CUDARuntimeError, ledger

import lodserve
from lodserve import InputError, LoDTensor, ops
from lodserve.models.optimiser import optimise
from lodserve.ops.cuda import CudaBackend
from lodserve.ops.cuda.tuning import Tuning
from support.cases import (
    DATA,
    MODEL_TOLERANCES,
    assert_outputs,
    model_cases,
    model_folders,
    tensors,
)

ROWS = np.arange(10, dtype=np.float32).reshape(5, 2)
SUMS = [[2, 4], [18, 21]]


class Foreign:
    """A tensor of some other library, which offers nothing but DLPack."""

    def __init__(self, array, device=None):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = (lambda: device) if device else array.__dlpack_device__


def pooled(data, **options):
    return ops.sequence_pool(LoDTensor(data, lengths=[2, 3]), pool_type="sum", **options)


# These pad, or cut images into windows, by indices that are worked out on the host.
INDEXING = ("json_classifier", "json_ocr", "ocr_crnn", "reply_ranker", "rnn_tagger")


@pytest.mark.parametrize("folder", [each for each in model_folders() if each.id not in INDEXING])
def test_a_batch_takes_one_upload_and_one_download(folder, shim):
    model = lodserve.load(folder / "model", "cuda")
    for case in model_cases(folder)[:2]:
        inputs = tensors(case["inputs"])
        ledger.__init__()
        outputs = model.run(inputs)
        # No room for a weight: only the inputs and their offsets, each rounded up.
        parts = [a for x in inputs.values() for a in (x.data, *(lv.offsets for lv in x.levels))]
        assert ledger.uploads == [sum(-(-part.nbytes // 256) * 256 for part in parts)]
        assert ledger.downloads == [sum(out.data.nbytes for out in outputs.values())]


def test_weights_are_uploaded_once(shim):
    folder = DATA / "paddle" / "senta_bilstm"
    model = lodserve.load(folder / "model", "cuda")
    weights = optimise(model.graph).weights.values()
    assert 0 < sum(ledger.uploads) <= sum(weight.data.nbytes for weight in weights)


@pytest.mark.parametrize("wrap", [lambda array: array, Foreign])
def test_device_tensors_are_shared_and_results_stay_there(wrap, cupy):
    data = cupy.asarray(ROWS)
    ledger.__init__()
    assert LoDTensor(wrap(data)).data.data.ptr == data.data.ptr
    result = pooled(wrap(data))
    assert isinstance(result.data, cupy.ndarray)
    assert not ledger.downloads
    assert np.asarray(result).tolist() == SUMS


def test_the_manuals_example_holds(cupy):
    page = (DATA.parents[1] / "docs" / "cuda.md").read_text(encoding="utf-8")
    example = doctest.DocTestParser().get_doctest(page.replace("```", ""), {}, "cuda.md", None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted
    assert not failed


def test_a_model_on_device_inputs_fetches_no_tensor(cupy):
    folder = DATA / "paddle" / "senta_bilstm"
    model, case = lodserve.load(folder / "model", "cuda"), model_cases(folder)[0]
    words = tensors(case["inputs"])["words"]
    ledger.__init__()
    outputs = model.run({"words": LoDTensor(cupy.asarray(words.data), words.lod)})
    assert all(isinstance(output.data, cupy.ndarray) for output in outputs.values())
    assert set(ledger.downloads) <= {8}  # the least and the greatest id
    assert_outputs(outputs, tensors(case["outputs"]), MODEL_TOLERANCES)


def test_device_tensors_are_made_fit_for_kernels(cupy):
    strided = cupy.asarray(ROWS.T.copy()).transpose()
    narrow = cupy.asarray(ROWS.astype(np.float16))
    for data in (strided, narrow):
        assert np.asarray(pooled(data)).tolist() == SUMS
    assert LoDTensor(Foreign(cupy.asarray(ROWS.astype(np.float64)))).dtype == np.float64


def test_host_and_device_tensors_mix(cupy):
    total = ops.add(cupy.asarray(ROWS), ROWS)
    np.testing.assert_array_equal(total.data.get(), 2 * ROWS)


def test_bad_device_tensors_are_refused(cupy):
    data = cupy.asarray(ROWS)
    with pytest.raises(InputError, match="on a GPU"):
        pooled(data, backend="numpy")
    with pytest.raises(InputError, match="got booleans"):
        LoDTensor(data > 0, dtype="float32")
    with pytest.raises(InputError, match=r"0\.5 is no integer"):
        LoDTensor(data / 2, dtype="int64")
    with pytest.raises(InputError, match="holds 7"):
        ops.embedding(cupy.asarray(np.array([7])), data)


def test_a_tensor_on_another_gpu_is_refused(shim):
    with pytest.raises(InputError, match="on GPU 1, but GPU 0"):
        LoDTensor(Foreign(shim.asarray(ROWS), device=(2, 1)))


def test_host_tensors_keep_no_device_memory_alive(shim, monkeypatch):
    upload, buffers = shim.asarray, []

    def watched(host):
        buffers.append(weakref.ref((sent := upload(host)).memory))
        return sent

    monkeypatch.setattr(shim, "asarray", watched)
    x = LoDTensor(ROWS, lengths=[2, 3])
    result = ops.row_conv(x, ROWS, backend="cuda")
    gc.collect()
    assert result.lod == x.lod
    assert [buffer() for buffer in buffers] == [None]


def test_running_out_of_device_memory_is_survived(cuda):
    ledger.largest_allocation = 1 << 20
    rows, length = (1 << 10, 1 << 10) if cuda.xp.__spec__ is None else (1 << 20, 1 << 20)
    with pytest.raises(MemoryError):
        ops.add(np.zeros((rows, 1)), np.zeros(length), backend=cuda)
    assert pooled(ROWS, backend=cuda).data.tolist() == SUMS


def test_running_out_of_pinned_memory_is_survived(shim, monkeypatch):
    def exhausted(size):
        raise CUDARuntimeError(2, "cudaErrorMemoryAllocation")

    with monkeypatch.context() as patch:
        patch.setattr(shim.cuda, "alloc_pinned_memory", exhausted)
        with pytest.raises(MemoryError):
            pooled(ROWS, backend="cuda")
    assert pooled(ROWS, backend="cuda").data.tolist() == SUMS


def test_running_out_of_memory_in_cupys_own_work_is_a_memory_error(shim, monkeypatch):
    def exhausted(*_, **__):
        raise CUDARuntimeError(2, "cudaErrorMemoryAllocation")

    x = np.ones((2, 2), "float32")
    model = lodserve.compose({"y": ops.exp(lodserve.Input("x", [None, 2]))}, backend="cuda")
    monkeypatch.setattr(shim, "exp", exhausted)
    monkeypatch.setattr(shim.ndarray, "__matmul__", exhausted)
    for call in (lambda: ops.matmul(x[None], x[None], backend="cuda"), lambda: model.run({"x": x})):
        with pytest.raises(MemoryError, match="CUDA is out of memory"):
            call()


def test_a_large_transfer_pins_no_memory(shim, monkeypatch):
    cuda, pinned = CudaBackend(Tuning(pinned_bytes=1024)), []
    monkeypatch.setattr(
        shim.cuda, "alloc_pinned_memory", lambda n: pinned.append(n) or bytearray(n)
    )
    monkeypatch.setattr(shim, "asarray", None)  # CuPy's pins a copy of a pageable array
    x = np.arange(-500, 500, dtype="float32")
    np.testing.assert_array_equal(ops.relu(x, backend=cuda), np.maximum(x, 0))
    assert not pinned


def test_softmax_needs_none_of_cupys_reductions(shim, monkeypatch):
    """They are compiled again at each new width."""
    x = np.random.default_rng(0).normal(0, 30, (3, 300, 2)).astype("float32")
    want = [ops.softmax(x, axis=axis, backend="numpy") for axis in range(3)]
    for name in ("max", "sum"):
        monkeypatch.delattr(shim.ndarray, name)
    for axis in range(3):
        assert_outputs({"y": ops.softmax(x, axis=axis, backend="cuda")}, {"y": want[axis]})


def test_idle_memory_is_given_back_before_a_request_is_refused(shim, monkeypatch):
    freed = []

    def allocate(size):
        if not freed:
            raise CUDARuntimeError(2, "cudaErrorMemoryAllocation")
        return bytearray(size)

    shim.get_default_memory_pool().free_all_blocks = lambda: freed.append(True)
    monkeypatch.setattr(shim.cuda, "alloc_pinned_memory", allocate)
    assert pooled(ROWS, backend="cuda").data.tolist() == SUMS


def test_threads_share_a_model_and_repeat_bit_for_bit(cuda):
    folder = DATA / "paddle" / "attention_lstm"
    model, cases = lodserve.load(folder / "model", cuda), model_cases(folder)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda case: model.run(tensors(case["inputs"])), cases * 3))
    for turn, result in enumerate(results):
        assert_outputs(result, tensors(cases[turn % len(cases)]["outputs"]), MODEL_TOLERANCES)
        assert_outputs(result, results[turn % len(cases)], {"float32": (0, 0)})
