"""A model's files as one string of bytes, and what must hold of any such string."""

import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np

import lodserve
from lodserve import Limits, LodserveError, LoDTensor

NAMES = ("m.pdmodel", "m.pdiparams", "model.json", "weights.safetensors", "m.onnx", "m.json")
_BETWEEN_FILES = b"\n-- next file --\n"
_MAX_MESSAGE = 30_000  # it may list 200 unsupported ops
_LIMITS = Limits(max_tensor_bytes=2**22, max_work=10**7)


def pack(files):
    return _BETWEEN_FILES.join(files.get(name, b"") for name in NAMES)


def unpack(bundle):
    parts = zip(NAMES, bundle.split(_BETWEEN_FILES), strict=False)
    return {name: content for name, content in parts if content}


def check(bundle):
    """Either the files are refused with one of our errors, or they are a model that we can use."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        warnings.simplefilter("error", RuntimeWarning)
        files = unpack(bundle)
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        try:
            model = lodserve.load(Path(folder, "m.onnx" if "m.onnx" in files else ""), "numpy")
        except LodserveError as error:
            if not 0 < len(error.message) < _MAX_MESSAGE:
                raise
            return
    with suppress(LodserveError):
        model.run({name: _sample(each) for name, each in model.inputs.items()}, limits=_LIMITS)


def _sample(declared):
    shape = [3 if size is None else size for size in declared.declared_shape]
    if np.prod([size or 1 for size in shape], dtype=float) > 10**5:
        raise LodserveError("too large to try")
    lengths = [[1, 1, 1]] * (declared.lod_level - 1) + [[*shape[:1], 0, 0]]
    return LoDTensor(np.ones(shape, declared.dtype), lengths=lengths if declared.levels else None)
