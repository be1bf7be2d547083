"""On seeded random graphs of all ops, a request's answer or error is the one that it gets alone."""

import itertools
from collections import Counter

import numpy as np

from lodserve import Input, InputError, LoDTensor, compose, ops
from lodserve.ops.limits import Limits
from lodserve.service.inference.batching import run_batch
from lodserve.service.inference.jobs import ModelJob
from support.cases import assert_outputs
from support.draws import CALLS, Draw
from support.graphs import random_model, random_request

GRAPHS, REQUESTS = 16 * len(CALLS), 10


def alone(model, inputs):
    try:
        return model.run(inputs)
    except InputError as error:
        return error


def joinable_jobs(model, requests):
    """Each job that may share a batch, with what its request gets alone."""
    for inputs in requests:
        try:
            job = ModelJob(model, inputs, None, Limits())
        except InputError:
            assert isinstance(alone(model, inputs), InputError)
            continue
        if job.batch_key is not None:
            yield job, alone(model, inputs)


def test_batched_requests_get_what_they_get_alone(backend):
    ops_drawn, seen = set(), Counter()
    for seed in range(GRAPHS):
        model, d = random_model(seed, backend), Draw([seed, 4])
        wanted = dict(joinable_jobs(model, [random_request(d, model) for _ in range(REQUESTS)]))
        key = next((job.batch_key for job in wanted), None)
        wanted = {job: want for job, want in wanted.items() if job.batch_key == key}
        ops_drawn |= {node.op.name for node in model.graph.nodes}
        faulty = [job for job, want in wanted.items() if isinstance(want, InputError)]
        sound = [job for job in wanted if job not in faulty]
        # Two faults that cancel show only if the two requests are joined with no third.
        for batch in filter(None, [[*wanted], sound, *itertools.combinations(faulty, 2)]):
            print("seed", seed)  # shown if it fails
            outcomes = run_batch(batch, Limits())
            for job, (got, _) in zip(batch, outcomes, strict=True):
                if job in faulty:
                    assert (type(got), str(got)) == (InputError, str(wanted[job]))
                else:
                    assert_outputs(got, wanted[job])
            if any(len(each.batch) > 1 for each in outcomes):
                seen["joined"] += 1
                seen["beside a fault"] += any(job in faulty for job in batch)
                seen["sized by values"] += not batch[0].cost.is_complete
    assert ops_drawn >= set(CALLS)
    assert min(seen.values()) > 50, seen


def test_requests_are_joined_only_if_their_rows_have_one_shape_at_every_step():
    x, like = Input("x", [None]), Input("like", [None])
    rows = ops.reshape_like(x, [like], shape=[1, -1], axes=[0], like_axes=[0])
    model = compose({"y": ops.reduce_sum(rows, axes=[1])}, backend="numpy")

    def key(*sizes):
        inputs = {
            name: LoDTensor(np.ones(n, "float32"))
            for name, n in zip(("x", "like"), sizes, strict=True)
        }
        return ModelJob(model, inputs, None, Limits()).batch_key

    assert key(2, 2) == key(3, 3) != key(6, 2)
