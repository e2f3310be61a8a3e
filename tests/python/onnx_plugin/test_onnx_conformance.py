"""ONNX's own node tests for keyfold's operators, by both routes."""

import importlib

import numpy as np
import onnx
import pytest
from onnx.backend.test.case import node as node_cases

import keyfold as kf
from keyfold import _core
from keyfold.onnx import _reference
from onnx_models import assert_same, options, reasons, run_reference

FUNCTIONS = {
    "CumSum": "cumsum",
    "GatherElements": "gather_elements",
    "GatherND": "gather_nd",
    "Scan": "scan",
    "Scatter": "scatter_elements",
    "ScatterElements": "scatter_elements",
    "ScatterND": "scatter_nd",
}

# Importing a module makes its cases. Collecting those of every operator takes far longer.
for name in (*FUNCTIONS, "Loop"):
    importlib.import_module(f"{node_cases.__name__}.{name.lower()}")
CASES = [
    case for case in node_cases._NodeTestCases if case.model.graph.node[0].op_type in FUNCTIONS
]
LOOPS = [case for case in node_cases._NodeTestCases if case.model.graph.node[0].op_type == "Loop"]
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def data_sets(case):
    names = [value.name for value in case.model.graph.input]
    assert case.data_sets
    for inputs, expected in case.data_sets:
        yield dict(zip(names, map(np.asarray, inputs), strict=True)), expected


def test_every_operator_has_cases():
    assert {case.model.graph.node[0].op_type for case in CASES} == set(FUNCTIONS)
    assert LOOPS


@each_case
def test_session(case, tmp_path):
    executed = tmp_path / "executed.onnx"
    settings = options(optimized_model_filepath=str(executed), log_severity_level=3)
    session = kf.onnx.session(case.model, settings)
    for feeds, expected in data_sets(case):
        assert_same(session.run(None, feeds), expected, 1e-6)
    # The graph as the runtime itself says that it runs it.
    domains = [node.domain for node in onnx.load(executed).graph.node]
    if case.model.opset_import[0].version == 8:
        assert domains == [""] and "opset 8" in reasons(case.model)[0]
    else:
        assert domains == ["keyfold"]


@pytest.mark.parametrize("case", LOOPS, ids=lambda case: case.name)
def test_loops(case):
    session, names = kf.onnx.session(case.model), [value.name for value in case.model.graph.input]
    for inputs, expected in case.data_sets:
        results = session.run(None, dict(zip(names, inputs, strict=True)))
        np.testing.assert_equal(results, list(expected))


@each_case
def test_reference(case, monkeypatch):
    is_mean = "_mean" in case.name
    name = "scatter_mean" if is_mean else FUNCTIONS[case.model.graph.node[0].op_type]
    owner = _core if is_mean else _reference
    function, calls = getattr(owner, name), []

    def watched(*args, **kwargs):
        calls.append(name)
        return function(*args, **kwargs)

    monkeypatch.setattr(owner, name, watched)
    for feeds, expected in data_sets(case):
        assert_same(run_reference(case.model, feeds), expected, 1e-6)
    assert calls
