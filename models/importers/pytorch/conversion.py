"""The steps of a conversion: draw cases, capture the module, lower its graph, and compare."""

from ....ops.backend import Backend
from ....ops.backend_choice import use_backend
from ...builder import graph_of
from ...model import Model
from .capture import capture, thresholds
from .cases import Cases
from .check import check
from .interpreter import Interpreter
from .signature import Signature


def convert(signature: Signature, backend: str | Backend | None) -> Model:
    cases = Cases(signature)
    program = capture(signature, cases.to_trace())
    cases.add_around(thresholds(program))
    with use_backend("numpy"):  # for the arithmetic on weights
        results = Interpreter(program, signature.inputs, cases.lengths()).run()
    outputs = dict(zip(cases.output_names, results, strict=True))
    model = Model(graph_of(outputs, signature.inputs), backend)
    check(model, cases.accepted)
    return model
