"""lac_seg on Paddle's predictor behind plain FastAPI, with lodserve's request and reply."""

import os

import numpy as np
from fastapi import FastAPI
from paddle import inference
from pydantic import BaseModel

# Paddle at its fastest: its graph passes on, oneDNN off, and called without a hop to a thread.
config = inference.Config(os.environ["MODEL_FOLDER"])
config.disable_gpu()
config.disable_glog_info()
config.disable_mkldnn()
config.switch_ir_optim(True)
config.set_cpu_math_library_num_threads(1)
predictor = inference.create_predictor(config)
feed = predictor.get_input_handle("words")
(output_name,) = predictor.get_output_names()
fetch = predictor.get_output_handle(output_name)

app = FastAPI()


class Ragged(BaseModel):
    data: list[list[int]]
    lod: list[list[int]]


class Request(BaseModel):
    inputs: dict[str, Ragged]


@app.get("/health")
async def health() -> dict:
    return {}


@app.post("/v1/models/lac/infer")
async def segment(request: Request) -> dict:
    words = request.inputs["words"]
    feed.copy_from_cpu(np.array(words.data, np.int64))
    feed.set_lod(words.lod)
    predictor.run()
    tags = fetch.copy_to_cpu()
    reply = {"dtype": "int64", "shape": tags.shape, "data": tags.tolist(), "lod": words.lod}
    return {"outputs": {output_name: reply}}
