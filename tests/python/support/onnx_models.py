"""Building small ONNX models, and running them by each route."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper
from onnx.reference import ReferenceEvaluator

import keyfold as kf
from keyfold.onnx._files import read_model
from keyfold.onnx._rewrite import rewrite_model


def parse(text, opset=18, domains=""):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}{domains}]> {text}')


def typed(name, dtype, shape=None):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)


def model_of(nodes, feeds, outputs, opset=18):
    """`outputs` are names, whose types are left to inference."""
    inputs = [typed(name, value.dtype, value.shape) for name, value in feeds.items()]
    graph = helper.make_graph(nodes, "g", inputs, map(helper.make_empty_tensor_value_info, outputs))
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", opset)])


def one_node(operator, *arrays, opset=18, **attributes):
    feeds = {f"x{index}": np.asarray(array) for index, array in enumerate(arrays)}
    node = helper.make_node(operator, list(feeds), ["y"], **attributes)
    return model_of([node], feeds, ["y"], opset), feeds


def options(threads=1, **settings):
    result = ort.SessionOptions()
    result.intra_op_num_threads = threads
    for name, value in settings.items():
        setattr(result, name, value)
    return result


def stock(model):
    """ONNX Runtime alone, on the one thread where its scatters are right."""
    content = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return ort.InferenceSession(content, options(log_severity_level=3))


def with_library(content):
    """A session as other languages make it, without keyfold's Python."""
    registered = options(2)
    registered.register_custom_ops_library(kf.onnx.library_path())
    return ort.InferenceSession(content, registered)


def verdicts(model):
    return rewrite_model(read_model(model))[1]


def reasons(model):
    return [verdict.reason for verdict in verdicts(model)]


def run_session(model, feeds, threads=2):
    assert set(reasons(model)) == {None}
    return kf.onnx.session(model, options(threads)).run(None, feeds)


def operators_run(model, feeds, folder):
    """Return the operators that the runtime's profile shows for one run, at any depth."""
    profiling = options(enable_profiling=True, profile_file_prefix=str(folder / "profile"))
    session = kf.onnx.session(model, profiling)
    session.run(None, feeds)
    events = json.loads(Path(session.end_profiling()).read_text())
    return [event["args"]["op_name"] for event in events if event["cat"] == "Node"]


def run_reference(model, feeds):
    return ReferenceEvaluator(model, new_ops=kf.onnx.reference_ops()).run(None, feeds)


def assert_same(results, expected, tolerance=0):
    assert len(results) == len(expected)
    for result, wanted in zip(results, expected, strict=True):
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
        if tolerance and wanted.dtype.kind == "f":
            np.testing.assert_allclose(result, wanted, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(result, wanted)


def assert_agrees_with_stock(model, feeds, tolerance=0):
    assert_same(run_session(model, feeds), stock(model).run(None, feeds), tolerance)
