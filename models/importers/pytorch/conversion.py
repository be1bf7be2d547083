"""The steps of a conversion: draw cases, capture the module, lower its graph, and compare."""

from ....ops.backend import Backend
from ....ops.backend_choice import use_backend
from ...builder import graph_of
from ...model import Model
from .capture import capture
from .cases import Cases
from .check import check
from .interpreter import Interpreter
from .long_lengths import LongLengths
from .signature import Signature
from .thresholds import compared_numbers


def convert(signature: Signature, backend: str | Backend | None) -> Model:
    cases = Cases(signature)
    program = capture(signature, cases.to_trace().lengths)
    cases.add_around(compared_numbers(program))
    long = LongLengths(signature, program, cases).find()
    drawn = [case.lengths for case in cases.accepted]
    with use_backend("numpy"):  # for the arithmetic on weights
        results = Interpreter(program, signature.inputs, drawn, long).run()
    outputs = dict(zip(cases.output_names, results, strict=True))
    model = Model(graph_of(outputs, signature.inputs), backend)
    check(model, cases.accepted)
    return model
