"""Scan in ONNX models: its options, what a body may hold, and stored programs."""

import itertools

import numpy as np
import pytest
from onnx import helper, numpy_helper

import keyfold as kf
from onnx_models import (
    assert_same,
    parse,
    reasons,
    run_reference,
    run_session,
    stock,
    with_library,
)


@pytest.fixture(params=[run_session, run_reference])
def run(request):
    return request.param


def running_sum(outputs="s, a", emitted=", float[] e", options="", opset=18):
    declared = ", ".join(f"float[] {name}" for name in outputs.split(", "))
    return parse(
        f"""g (float[] start, float[] x) => ({declared}) {{
        {outputs} = Scan(start, x) <num_scan_inputs = 1, {options}
            body = b (float[] h, float[] t) => (float[] next{emitted}) {{
                next = Add(h, t)
                e = Identity(next)
                twice = Add(t, t)
            }}>
        }}""",
        opset,
    )


def test_zero_steps(run):
    feeds = {"start": np.float32([3, 4]), "x": np.zeros((0, 2), "f")}
    assert_same(run(running_sum(), feeds), [feeds["start"], feeds["x"]])


@pytest.mark.parametrize("opset", [9, 11, 16, 19, 21])
def test_any_number_of_outputs(run, opset):
    feeds = {"start": np.float32([3, 4]), "x": np.float32([[1, 2], [5, 6]])}
    expected = [np.float32(v) for v in ([9, 12], [[4, 6], [9, 12]], [[2, 4], [10, 12]])]
    assert_same(run(running_sum("s", "", opset=opset), feeds), expected[:1])
    both = running_sum("s, a, b", ", float[] e, float[] twice", opset=opset)
    assert_same(run(both, feeds), expected)


@pytest.mark.parametrize(
    ("backwards", "expected"), [(0, [[4, 6, 7], [40, 60, 70]]), (1, [[7, 6, 4], [70, 60, 40]])]
)
def test_axes_and_directions(run, backwards, expected):
    options = f"""scan_input_axes = [-1], scan_input_directions = [1], scan_output_axes = [-1],
        scan_output_directions = [{backwards}],"""
    feeds = {"start": np.zeros(2, "f"), "x": np.float32([[1, 2, 4], [10, 20, 40]])}
    assert run(running_sum(options=options), feeds)[1].tolist() == expected


def test_each_sequence_has_its_own_options(run):
    rng = np.random.default_rng(0)
    for first, second, out in itertools.product((0, 2), (1, -1), (0, -2)):
        model = parse(f"""g (int32 n, double[3, 3, 3] x, bool[3, 3, 3] m)
            => (int32 count, double[] y, int32[] z) {{
            count, y, z = Scan(n, x, m) <num_scan_inputs = 2, scan_input_axes = [{first}, {second}],
                scan_input_directions = [0, 1], scan_output_axes = [{out}, 0],
                scan_output_directions = [1, 0],
                body = b (int32[] k, double[] a, bool[] keep) => (int32[] k2, double[] e, int32[] f)
                    <int32 one = {{1}}> {{
                    k2 = Add(k, one)
                    negated = Neg(a)
                    e = Where(keep, a, negated)
                    f = Identity(k)
                }}>
        }}""")
        feeds = {
            "n": np.array(5, "i4"),
            "x": rng.random((3, 3, 3)),
            "m": rng.random((3, 3, 3)) < 0.5,
        }
        assert_same(run(model, feeds), stock(model).run(None, feeds))


def test_sequences_of_unequal_length_are_refused(run):
    model = parse("""g (float[A] x, float[B] y) => (float[] z) {
        z = Scan(x, y) <num_scan_inputs = 2,
            body = b (float a, float b) => (float c) {c = Add(a, b)}>
    }""")
    with pytest.raises(Exception, match=r"3.*2|2.*3"):
        run(model, {"x": np.zeros(3, "f"), "y": np.zeros(2, "f")})


def test_a_body_that_calls_a_function_and_captures_outer_values(run):
    text = """g (float[2, 40] h, float[T, 2, 40] x, float[40] rate)
        => (float[2, 40] y, float[T, 2, 40] z) {
        decay = Sigmoid(rate)
        y, z = Scan(h, x) <num_scan_inputs = 1,
            body = b (float[2, 40] s, float[2, 40] t) => (float[2, 40] next, float[2, 40] e) {
                next, e = local.cell(s, t, decay, outer_weight, own_weight)
            }>
    }
    <domain: "local", opset_import: ["": 18]>
    cell (s, t, decay, w, u) => (next, e) {
        kept = Mul(s, decay)
        mixed = MatMul(t, w)
        sum = Add(kept, mixed)
        next = Tanh(sum)
        e = MatMul(next, u)
    }"""
    model = parse(text, domains=', "local": 1')
    rng = np.random.default_rng(2)
    body = helper.get_node_attr_value(model.graph.node[1], "body")
    for graph, name in ((model.graph, "outer_weight"), (body, "own_weight")):
        graph.initializer.append(numpy_helper.from_array(rng.random((40, 40), "f") - 0.5, name))
    feeds = {
        "h": np.ones((2, 40), "f"),
        "x": rng.random((9, 2, 40), "f"),
        "rate": rng.random(40, "f"),
    }
    assert_same(run(model, feeds), stock(model).run(None, feeds), 1e-5)


@pytest.mark.parametrize(
    ("shape", "body", "reason"),
    [
        ("2, 2", "r = Sin(a)", "its body uses Sin, which keyfold cannot fuse"),
        ("2, 2", "c = Constant<value_ints = [2]>() r = RandomUniformLike<dtype = 1>(c)", "Random"),
        ("2, 2", "r = Mod<fmod = 1>(a, a)", "the Mod in its body cannot be fused: fmod is set"),
        ("2", "s = Cast<to = 7>(a) r = Reshape(a, s)", "input 1 is not a constant"),
        ("N", "r, s = Split<num_outputs = 2>(a)", "the length of axis 0 of its input is unknown"),
        ("64, 64", "r = MatMul(a, a)", "faster at its matrix products, about 262144 terms"),
    ],
)
def test_a_body_that_is_left_says_why(shape, body, reason):
    model = parse(f"""g (float[T, {shape}] x) => (float[] y) {{
        y = Scan(x) <num_scan_inputs = 1, body = b (a) => (r) {{ {body} }}>
    }}""")
    assert reason in reasons(model)[0]
    assert kf.onnx.rewrite(model) == model


UNFUSED = """g (float[T, N] x) => (float[T, N] y) {
    y = Scan(x) <num_scan_inputs = 1, scan_input_directions = [1],
        body = b (float[N] t) => (float[N] e) <int64 axis = {0}> {
            sums = CumSum(t, axis)
            e = Sin(sums)
        }>
}"""


def test_a_body_that_cannot_be_fused_stays_and_its_nodes_are_taken():
    model, feeds = parse(UNFUSED), {"x": np.float32([[1, 2], [3, 4]])}
    assert reasons(model) == ["its body uses CumSum, which keyfold cannot fuse", None]
    expected = [np.sin(np.float32([[3, 7], [1, 3]]))]
    assert_same(kf.onnx.session(model).run(None, feeds), expected, 1e-6)
    assert_same(run_reference(model, feeds), expected, 1e-6)


@pytest.mark.parametrize("steps", [0, 3])
def test_reference_scans_strings(steps):
    model = parse("""g (string[1] s, string[T, 1] x) => (string[1] y, string[T, 1] z) {
        y, z = Scan(s, x) <num_scan_inputs = 1,
            body = b (string[1] h, string[1] t) => (string[1] n, string[1] e) {
                n = Identity(t)
                e = Identity(h)
            }>
    }""")
    assert reasons(model) == ["h has type string"]
    words = np.array([["a"], ["bb"], ["c"], ["dd"]], object)
    results = run_reference(model, {"s": words[0], "x": words[1 : steps + 1]})
    assert_same(results, [words[steps], words[:steps]])


def test_reference_takes_the_lengths_and_directions_of_opset_8():
    text = """g (int64[2] n, float[2, 1] s, float[2, 3, 1] x) => (float[2, 1] y, float[2, 3, 1] z) {
        y, z = Scan(n, s, x) <num_scan_inputs = 1, directions = [1],
            body = b (float[1] h, float[1] t) => (float[1] next, float[1] e) {
                next = Add(h, t)
                e = Identity(next)
            }>
    }"""
    model = parse(text, opset=8)
    x = np.arange(6, dtype="f").reshape(2, 3, 1)
    feeds = {"n": np.array([3, 2]), "s": np.float32([[10], [20]]), "x": x}
    assert_same(run_reference(model, feeds), stock(model).run(None, feeds))


def changed(model, name, change):
    rewritten = kf.onnx.rewrite(model)
    change(next(a for a in rewritten.graph.node[0].attribute if a.name == name))
    return rewritten.SerializeToString()


def test_a_damaged_program_is_an_error():
    model = running_sum()
    program = helper.get_node_attr_value(kf.onnx.rewrite(model).graph.node[0], "program")
    places = range(0, len(program), 5)
    flipped = [program[:at] + bytes([program[at] ^ 0x10]) + program[at + 1 :] for at in places]
    for damaged in (*flipped, b"", program[:-1], program + b"\0"):
        with pytest.raises(Exception, match=r"Scan: .*program"):
            with_library(changed(model, "program", lambda a, s=damaged: setattr(a, "s", s)))


def test_a_node_of_a_later_version_is_refused():
    with pytest.raises(Exception, match=r"version 3 .* upgrade keyfold"):
        with_library(changed(running_sum(), "version", lambda a: setattr(a, "i", 3)))


def test_a_node_that_does_not_match_its_program_is_an_error():
    fewer, retyped = (kf.onnx.rewrite(running_sum()) for _ in range(2))
    del fewer.graph.node[0].input[1]
    with pytest.raises(Exception, match="1 inputs and 2 outputs, not 2 and 2"):
        with_library(fewer.SerializeToString())
    retyped.graph.output[1].type.tensor_type.elem_type = helper.TensorProto.UINT8
    del retyped.graph.value_info[:]
    feeds = {"start": np.zeros(2, "f"), "x": np.zeros((3, 2), "f")}
    with pytest.raises(Exception, match="output 1 is float32 but the model declares uint8"):
        with_library(retyped.SerializeToString()).run(None, feeds)
