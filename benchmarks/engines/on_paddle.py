"""Paddle's predictor on one thread, in each of its configurations. This serves 1.8, 2.6 and 3."""

import os
import tempfile
import warnings
from pathlib import Path

os.environ["MKL_DEBUG_CPU_TYPE"] = "5"  # without it, MKL is about four times slower on AMD
os.environ["GLOG_minloglevel"] = "2"  # noqa: SIM112

import numpy as np
import paddle

VERSION = paddle.__version__
IS_OLD = VERSION.startswith("1.")

if IS_OLD:
    from paddle.fluid.core import AnalysisConfig as Config
    from paddle.fluid.core import create_paddle_predictor as create_predictor
else:
    from paddle.inference import Config, create_predictor


def _predictors(folder):
    files = sorted(Path(folder).iterdir())
    graph = next(path for path in files if "model" in path.name or path.suffix == ".json")
    combined = [path for path in files if "params" in path.name]
    for name in ("IR passes", "no IR passes", "oneDNN")[: 2 if IS_OLD else 3]:
        config = Config(str(graph), str(combined[0])) if combined else Config(str(folder))
        config.disable_glog_info()
        config.set_cpu_math_library_num_threads(1)
        config.switch_use_feed_fetch_ops(False)
        config.switch_ir_optim(name != "no IR passes")
        if name == "oneDNN":
            config.enable_mkldnn()
        elif not IS_OLD:
            config.disable_mkldnn()
        yield name, create_predictor(config)


def _steps(predictor, arrays):
    """Functions that feed the predictor, run it, and fetch its results."""
    noun = "tensor" if IS_OLD else "handle"
    feeds = [
        (
            getattr(predictor, f"get_input_{noun}")(name),
            arrays[name],
            [arrays[key].tolist() for key in (f"{name}.lod0", f"{name}.lod1") if key in arrays],
        )
        for name in predictor.get_input_names()
    ]
    outputs = [getattr(predictor, f"get_output_{noun}")(n) for n in predictor.get_output_names()]

    def feed():
        for handle, array, lod in feeds:
            handle.copy_from_cpu(array)
            if lod:
                handle.set_lod(lod)

    run = predictor.zero_copy_run if IS_OLD else predictor.run
    return feed, run, lambda *_: [np.asarray(handle.copy_to_cpu()) for handle in outputs]


def model(arrays, path, precision="float32"):
    """Always in float32: Paddle quantises only with calibration data."""

    def whole_call(feed, run, fetch):
        return lambda: fetch(feed(), run())

    return {name: whole_call(*_steps(each, arrays)) for name, each in _predictors(path)}


def pool(arrays, pool_type):
    """Only the run is timed, not the copies in and out."""
    paddle.enable_static()
    warnings.filterwarnings("ignore", "no variable in your model")
    program = paddle.static.Program()
    with paddle.static.program_guard(program), tempfile.TemporaryDirectory() as folder:
        x = paddle.static.data("x", [None, arrays["x"].shape[1]], lod_level=1)
        out = paddle.static.nn.sequence_pool(x, pool_type, is_test=True)
        paddle.static.save_inference_model(f"{folder}/pool", x, out, paddle.static.Executor())
        Path(folder, "pool.pdmodel").rename(Path(folder, "__model__"))
        _, predictor = next(_predictors(folder))
    feed, run, fetch = _steps(predictor, arrays)
    feed()
    return {"": (run, fetch)}
