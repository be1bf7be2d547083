"""Scoring a Parquet file, beside `model.run` on the same rows in memory.

    python benchmarks/table_speed.py [--only REGEX] [--shrink N] [--rounds N] [--json FILE]

Scoring reads the file, and writes it again with the outputs. `model.run` gets tensors that are
made beforehand, in its fastest size of batch. They take turns, and the best round of each counts.
The model has one thread, unless LODSERVE_THREADS gives it more.
"""

import argparse
import json
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from engines.cases import requests

import lodserve
from lodserve import LoDTensor
from lodserve.service.tables.scorers import TensorScorer
from lodserve.service.tables.scoring import score_table

ROWS = {"senta_bilstm": 10_000, "senta_cnn": 40_000, "din": 40_000, "senta_bow": 400_000}
BATCH_SIZES = 64, 1024, 16_384


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def measure(name: str, rows: int, rounds: int, folder: Path) -> dict[str, float]:
    arrays, model = requests(name, folder / name, rows), lodserve.load(folder / name)
    tensors = {key: LoDTensor(arrays[key], arrays.get(f"{key}.lod0")) for key in model.inputs}
    columns = {
        key: LoDTensor(each.data.ravel(), each.lod).to_arrow() for key, each in tensors.items()
    }
    pq.write_table(pa.table(columns), source := folder / "in.parquet")
    (output,), target = model.outputs, folder / "out.parquet"

    def batches(size: int) -> Iterator[dict]:
        for start in range(0, rows, size):
            yield {key: each[start : start + size] for key, each in tensors.items()}

    def run(batches: list[dict]) -> list[np.ndarray]:
        return [model.run(each)[output].data for each in batches]

    runs = [partial(run, [*batches(size)]) for size in BATCH_SIZES]
    score = partial(score_table, TensorScorer(model), source, target, {})
    score()
    written = LoDTensor.from_arrow(pq.read_table(target)[output]).data
    np.testing.assert_allclose(written.ravel(), np.concatenate(runs[0]()).ravel(), atol=1e-5)
    best = np.min([[*map(seconds, [score, *runs])] for _ in range(rounds)], axis=0)
    return {"rows": rows, "score": best[0], "run": best[1:].min()}


def main() -> None:
    os.environ.setdefault("LODSERVE_THREADS", "1")
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="run the models whose names match")
    parser.add_argument("--shrink", type=int, default=1, help="divide the rows by this")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--json", type=Path, help="write every figure here")
    options, results = parser.parse_args(), {}
    for name in filter(re.compile(options.only).search, ROWS):
        with tempfile.TemporaryDirectory() as folder:
            row = measure(name, ROWS[name] // options.shrink, options.rounds, Path(folder))
        speed, share = row["rows"] / row["score"], row["run"] / row["score"]
        print(f"{name:16}{speed:>12,.0f} rows a second   {share:.0%} of model.run", flush=True)
        results[name] = row
        if options.json:
            options.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
