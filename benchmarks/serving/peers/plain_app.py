"""Sum pooling as one would write it in FastAPI and NumPy, with lodserve's request and reply."""

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()


class Ragged(BaseModel):
    data: list[list[float]]
    lod: list[list[int]]


class Request(BaseModel):
    inputs: dict[str, Ragged]


@app.get("/health")
async def health() -> dict:
    return {}


@app.post("/v1/ops/sequence_pool")
async def sum_pool(request: Request) -> dict:
    x = request.inputs["x"]
    sums = np.add.reduceat(np.array(x.data, np.float32), x.lod[0][:-1])
    return {"outputs": {"out": {"dtype": "float32", "shape": sums.shape, "data": sums.tolist()}}}
