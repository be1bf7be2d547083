"""The shim is no kinder than CuPy, and the kernels are clean under the host's sanitizers."""

import functools
from types import SimpleNamespace

import hostshim
import numpy as np
import pytest
import sanitize

from lodserve.ops.cuda import CudaBackend
from lodserve.ops.cuda.device import Grid
from lodserve.ops.cuda.sources import Module


def test_the_stand_in_offers_only_what_cupy_does(tmp_path):
    def missing(ours, theirs):
        for name, value in vars(ours).items():
            if not hasattr(theirs, name):
                yield name
            elif isinstance(value, SimpleNamespace):
                yield from missing(value, getattr(theirs, name))

    cupy, stand_in = pytest.importorskip("cupy"), hostshim.stand_in(tmp_path)
    assert not list(missing(stand_in, cupy))
    assert set(missing(stand_in.ndarray, cupy.ndarray)) <= {"__dict__", "__weakref__"}


def test_device_arrays_do_not_mix_with_host_arrays(cupy):
    host = np.ones(3)
    device = cupy.asarray(host)
    for mistake in (
        lambda: np.asarray(device),
        lambda: device + host,
        lambda: host * device,
        lambda: cupy.concatenate([device, host]),
    ):
        with pytest.raises(TypeError):
            mistake()


@pytest.mark.parametrize(
    ("place", "wrong"),
    [
        (1, lambda xp: xp.zeros(2, np.int32)),
        (1, lambda xp: np.zeros(2, np.int64)),
        (2, lambda xp: np.int32(-1)),
        (2, lambda xp: -1.0),
    ],
)
def test_an_argument_of_the_wrong_kind_is_caught(place, wrong, shim):
    x = shim.zeros((2, 1), np.float32)
    arguments = [x, shim.zeros(2, np.int64), -1, None, 2, 1, x.copy()]
    launch = functools.partial(
        CudaBackend().device.launch, Module("rows", "unsigned"), "gather_rows", Grid(1, (1, 2))
    )
    launch(*arguments)
    arguments[place] = wrong(shim)
    with pytest.raises(TypeError, match=f"parameter {place}"):
        launch(*arguments)


def test_none_is_no_null_pointer(shim):
    """CuPy hands such an argument to the kernel as an arbitrary address."""
    code = '#define KERNEL extern "C" void\nKERNEL idle(int*) {}'
    with pytest.raises(TypeError, match="parameter 0"):
        shim.RawModule(code=code).get_function("idle")((1,), (1, 1), (None,))


def test_a_barrier_that_some_threads_miss_is_caught(shim):
    code = (
        '#define KERNEL extern "C" void\nKERNEL stuck(int*) { if (threadIdx.x) __syncthreads(); }'
    )
    with pytest.raises(RuntimeError, match="barrier"):
        shim.RawModule(code=code).get_function("stuck")((1,), (4, 1), (np.uintp(0),))


@pytest.fixture
def sanitized(shim):
    """Runs some of the small float32 trials of test_kernels.py under a sanitizer."""

    def run(sanitizer, chosen="test", fault=""):
        if not sanitize.library_of(sanitizer):
            pytest.skip(f"g++ has no {sanitize.LIBRARIES[sanitizer]}")
        keywords = f"tiny-float32 and {chosen}"
        return sanitize.run(sanitizer, keywords, fault, capture_output=True, timeout=900)

    return run


@pytest.mark.parametrize("sanitizer", sanitize.LIBRARIES)
def test_the_kernels_are_clean(sanitizer, sanitized):
    done = sanitized(sanitizer)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("sanitizer", "test", "fault", "report"),
    [
        (
            "address",
            "test_scatter",
            "row < offsets[sequence + 1]=>row <= offsets[sequence + 1]",
            "heap-buffer-overflow",
        ),
        ("thread", "test_softmax", "__syncthreads();=>", "data race"),
        ("thread", "test_lstm", "< meetings * blocks=>< meetings", "data race"),
    ],
    ids=["overrun", "no barrier in a block", "no barrier in a team"],
)
def test_a_planted_fault_is_found(sanitizer, test, fault, report, sanitized):
    done = sanitized(sanitizer, test, fault)
    assert done.returncode != 0
    assert f"Sanitizer: {report}" in done.stderr
