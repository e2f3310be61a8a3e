"""Each operator of a fused body, against ONNX Runtime and ONNX's reference evaluator."""

import contextlib

import numpy as np
import onnxruntime as ort
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import keyfold as kf
from keyfold.onnx._body_operators import LOWERINGS
from onnx_models import assert_same, model_of, options, parse, reasons, run_session, stock

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:(numpy|onnx)")

CONSTANTS = {
    "half": np.float32(0.5),
    "two": np.int64(2),
    "three": np.float32([3]),
    "first": np.int64([0]),
    "last": np.int64([-1]),
    "far": np.int64([-9]),
    "back": np.int64([-2]),
    "picks": np.int64([3, -1, 0]),
    "parts": np.int64([1, 3]),
    "keep": np.int64([0, 2, -1]),
    "larger": np.int64([2, 1, 1]),
    "gain": np.float32([1, -2, 3, 0.5]),
    "bias": np.float32([1, 2, 3]),
}
UNARY = """Abs Ceil Elu Exp Floor HardSigmoid Identity LeakyRelu LogSoftmax Neg Reciprocal Relu
    Sigmoid Softmax Softplus Softsign Tanh Transpose Flatten ReduceSum ReduceMax Shape"""
BINARY = """Add Sub Mul Div Min Max Sum Mean PRelu Equal Less LessOrEqual Greater
    GreaterOrEqual"""
REDUCTIONS = "Sum Mean Min Max SumSquare L1 L2"
EINSUMS = "ij,kj->ik ij,ik ij,ij->j ij,ij-> ij,kl->kjil ...j,...j->... i...,k...->...ik"
# Of floats a and b, integers i and j (not 0), and bools p and q, all shaped (3, 4).
BODIES = [
    *(f"r = {name}(a)" for name in UNARY.split()),
    *(f"r = {name}(a, b)" for name in BINARY.split()),
    *(f"r = {name}(i, j)" for name in ("Div", "Mod", "BitwiseAnd", "BitwiseOr", "BitwiseXor")),
    *(f"r = {name}(p, q)" for name in ("And", "Or", "Xor")),
    *(f"r = Reduce{name}<keepdims = 0>(a, last)" for name in REDUCTIONS.split()),
    "r = ReduceSum<noop_with_empty_axes = 1>(a)",
    "r = ReduceSum(i, first)",
    "m = Abs(a) r = ReduceLogSum(m, first)",
    "m = Abs(a) s = Sqrt(m) r = Log(s)",
    "s = Sqrt(a) r = IsNaN(s)",
    "r = Not(p)",
    "r = BitwiseNot(i)",
    "r = Where(p, a, half)",
    "r = Max(a, b, half)",
    "r = Pow(a, two)",
    "r = Pow(a, three)",
    "r = Pow(i, two)",
    "m = Abs(i) r = Pow(m, half)",
    "r = Cast<to = 6>(a)",
    "r = Cast<to = 9>(i)",
    "r = CastLike(i, a)",
    "r = Clip(a, half)",
    "r = Clip(a, , half)",
    "r = Softmax<axis = 0>(a)",
    "t = Transpose<perm = [1, 0]>(b) r = MatMul(a, t)",
    "r = Gemm<transB = 1, alpha = 0.5, beta = 2.0>(a, b, bias)",
    "r = Gemm<transA = 1>(a, b)",
    "r = Reshape(a, keep)",
    "s = Reshape(a, keep) r = Flatten<axis = -1>(s)",
    "u = Unsqueeze(a, last) r = Squeeze(u)",
    "u = Unsqueeze(a, first) r = Squeeze(u, first)",
    "r = Expand(a, larger)",
    "r = Concat<axis = -1>(a, b, a)",
    "r = Slice(a, first, last)",
    "r = Slice(a, last, far, last, back)",
    "r = Slice(a, far, far, last, last)",
    "s, r = Split<axis = 1>(a, parts)",
    "s, r = Split<axis = 0, num_outputs = 2>(a)",
    "s = SplitToSequence<axis = 1>(a, parts) k = Squeeze(last) r = SequenceAt(s, k)",
    "s = SplitToSequence<keepdims = 0>(a) r = SequenceAt(s, two)",
    "r = Gather(a, two)",
    "r = Gather<axis = -1>(a, picks)",
    "s = Shape(a) n = Gather(s, last) z = Concat<axis = 0>(n, last) r = Reshape(b, z)",
    "s = Shape(a) z = ConstantOfShape(s) r = Sub(z, b)",
    "r = Clip(a)",
    "r = Sum(a, b, a)",
    "n = Cast<to = 6>(j) r = Pow(a, n)",
    "u = Unsqueeze(a, first) r = Flatten<axis = 2>(u)",
    "r = Flatten<axis = 0>(a)",
    "r = ReduceMax(i, first)",
    "r = ReduceMin(a)",
    "s = Shape(a) n = Gather(s, last) r = Slice(b, first, n, last)",
    *(f'r = Einsum<equation = "{each}">(a)' for each in ("ij->ji", "ji", "ij->", "...j->...")),
    *(f'r = Einsum<equation = "{each}">(a, b)' for each in EINSUMS.split()),
    'r = Einsum<equation = "ij,kj,kl->li">(a, b, a)',
    "r = LayerNormalization(a, gain, gain)",
    "r = LayerNormalization<axis = 0, epsilon = 0.5>(a, b)",
    "s, t, r = LayerNormalization(a, gain)",
    "c = Constant<value_floats = [1.0, 2.0, 3.0, 4.0]>() r = Mul(a, c)",
]
OTHER_OPSETS = [
    (9, "r = Clip<min = -0.5>(a)"),
    (9, "r = Slice<starts = [1], ends = [9], axes = [1]>(a)"),
    (11, "r = ReduceSum<axes = [0]>(a)"),
    (11, "s, r = Split<axis = 1>(a)"),
    (11, "u = Unsqueeze<axes = [0]>(a) r = Softmax(u)"),
    (20, "r = Gelu(a)"),
    (20, 'r = Gelu<approximate = "tanh">(a)'),
    (20, "r = ReduceMax(p, last)"),
    (24, "r = Swish<alpha = 2.0>(a)"),
]


TOLERANCES = {"float16": 1e-2, "float32": 1e-5, "float64": 1e-6}


def drawn(dtype="float32", shape=(3, 4)):
    rng = np.random.default_rng(1)
    a, b = (3 * rng.standard_normal((2, 5, *shape))).astype(dtype)
    b[0] = a[0]
    i, j = rng.choice([-7, -2, 3, 5], (2, 5, *shape))
    return {"a": a, "b": b, "i": i, "j": j, "p": a > 0, "q": b > 1}


def models_of(body, feeds, opset):
    """Return the body as a model of its own, and a Scan over it."""
    graph = parse(f"g () => (r) {{ {body} }}").graph
    read = {name for node in graph.node for name in node.input}
    for name, value in CONSTANTS.items():
        if name in read:
            value = value.astype(feeds["a"].dtype) if value.dtype.kind == "f" else value
            graph.initializer.append(numpy_helper.from_array(np.array(value), name))
    step = model_of(graph.node, {name: each[0, ...] for name, each in feeds.items()}, ["r"], opset)
    step.graph.initializer.extend(graph.initializer)
    graph.input.extend(map(helper.make_empty_tensor_value_info, feeds))
    outer = {name.upper(): each for name, each in feeds.items()}
    scan = helper.make_node("Scan", list(outer), ["y"], body=graph, num_scan_inputs=len(outer))
    return step, model_of([scan], outer, ["y"], opset)


def answers(step, feeds):
    """Return what the runtime and the reference give for the steps, of those that can run them."""
    found = {}
    quiet = options(log_severity_level=4)
    oracles = {
        "runtime": lambda: ort.InferenceSession(step.SerializeToString(), quiet),
        "reference": lambda: ReferenceEvaluator(step),
    }
    slices = [
        {name: each[at, ...] for name, each in feeds.items()} for at in range(len(feeds["a"]))
    ]
    for name, make in oracles.items():
        if name == "runtime" and step.graph.node[0].op_type == "Einsum" and not feeds["a"].size:
            make = oracles["reference"]  # The runtime divides by zero, and dies.
        with contextlib.suppress(Exception):
            oracle = make()
            found[name] = np.stack([oracle.run(None, each)[0] for each in slices])
    return found


def fused(scan, feeds):
    return run_session(scan, {name.upper(): each for name, each in feeds.items()})[0]


def agrees(result, expected, tolerance):
    if (result.shape, result.dtype) != (expected.shape, expected.dtype):
        return False
    largest = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=0)
    return np.allclose(result, expected, tolerance, tolerance * min(largest, 10), equal_nan=True)


each_body = pytest.mark.parametrize(("opset", "body"), [(18, b) for b in BODIES] + OTHER_OPSETS)


@each_body
def test_body_operators(opset, body):
    feeds = drawn()
    step, scan = models_of(body, feeds, opset)
    expected = answers(step, feeds)
    assert_same([fused(scan, feeds)], [expected.get("runtime", expected.get("reference"))], 1e-5)


@each_body
def test_other_opsets_types_and_empty_shapes(opset, body):
    """Whatever the runtime runs is fused, and agrees with it or with the reference."""
    first = 17 if "LayerNorm" in body else 0  # Before that, it is an operator of the runtime's.
    opsets = [(each, "float32", (3, 4)) for each in (9, 11, 13, 16, 21, 23) if each >= first]
    types = [(opset, each, (3, 4)) for each in ("float16", "float64")]
    shapes = [(opset, "float32", each) for each in ((0, 4), (3, 0), (1, 1))]
    for version, dtype, shape in (*opsets, *types, *shapes):
        feeds = drawn(dtype, shape)
        step, scan = models_of(body, feeds, version)
        expected = answers(step, feeds)
        if "runtime" in expected:
            result = fused(scan, feeds)
            matches = [agrees(result, each, TOLERANCES[dtype]) for each in expected.values()]
            assert any(matches), (version, dtype, shape, result, expected)


def test_every_body_operator_is_tried():
    text = " ".join([*BODIES, *(body for _, body in OTHER_OPSETS)])
    assert [n for n in LOWERINGS if f" {n}(" not in text and f" {n}<" not in text] == []


def one_step(body, a, opset=18, **others):
    feeds = {name: np.asarray(each)[None] for name, each in {"a": a, **others}.items()}
    return fused(models_of(body, feeds, opset)[1], feeds)[0]


@pytest.mark.parametrize(
    ("body", "a", "expected"),
    [
        ("r = ReduceL2(a)", [300, 400], [500]),
        ("r = ReduceL2(a)", [3 / 2**14, 4 / 2**14], [5 / 2**14]),
        ("r = ReduceLogSum(a)", [60000, 60000], [np.log(120000)]),
        ("r = Mean(a, a)", [60000], [60000]),
        ("n = Neg(a) r = Sum(a, a, n)", [60000], [60000]),
        ("r = Gemm<alpha = 0.125>(a, a)", [[512]], [[32768]]),
        ('r = Einsum<equation = "i,i,i->">(a, a, a)', [300, -300], 0),
        ("r = Softmax(a)", [0] * 2**17, [2**-17] * 2**17),
        ("r = LogSoftmax(a)", [0] * 2**17, [-np.log(2**17)] * 2**17),
        ("g = Abs(a) r = LayerNormalization(a, g)", [-512, 512], [-512, 512]),
        ("n = Constant<value = int64 {2049}>() r = Pow(a, n)", [-1], [-1]),
        ("n = Cast<to = 7>(a) m = Add(n, first) k = Add(m, last) r = Pow(a, k)", [-1], [1]),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_float16_does_not_overflow_inside_an_operator(body, a, expected):
    assert_same([one_step(body, np.float16(a))], [np.float16(expected)])


def test_float16_keeps_the_bits_of_each_rounded_step_where_nothing_overflows():
    a = np.random.default_rng(0).normal(size=(2, 500)).astype("float16")
    squares = (a * a).astype("float32").sum(0, keepdims=True).astype("float16")
    assert_same([one_step("r = ReduceL2(a, first)", a)], [np.sqrt(squares)])
    assert_same([one_step("r = Mean(a, b, a)", a[0], b=a[1])], [(a[0] + a[1] + a[0]) / 3])


def test_an_exponent_that_the_base_cannot_hold_keeps_its_parity():
    exponents = np.array([2049, 2048, 2**24 + 1])
    for dtype in ("float16", "float32"):
        assert one_step("r = Pow(a, n)", -np.ones(3, dtype), n=exponents).tolist() == [-1, 1, -1]


def test_a_missing_bound_of_clip_is_the_largest_finite_value():
    largest = np.finfo("f").max
    result = one_step("r = Clip(a)", np.float32([np.inf, -np.inf, np.nan]))
    assert_same([result], [np.float32([largest, -largest, np.nan])])


def test_gemm_transposes_only_the_last_two_axes():
    a = np.arange(12, dtype="f").reshape(2, 3, 2)
    for left, expected in ((a, a.swapaxes(1, 2) @ a[0]), (a[0, :, 0], a[0, :, 0] @ a[0])):
        assert_same([one_step("r = Gemm<transA = 1>(a, b)", left, 29, b=a[0])], [expected])


@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "uint32", "int64", "bool"])
def test_extremes_of_nothing(dtype):
    limits = {"f": (-np.inf, np.inf), "b": (False, True)}.get(np.dtype(dtype).kind)
    lowest, highest = limits or (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for name, expected in (("Max", lowest), ("Min", highest)):
        result = one_step(f"r = Reduce{name}(a, first)", np.zeros((0, 2), dtype), 20)
        assert_same([result], [np.full((1, 2), expected, dtype)])


def test_a_split_that_does_not_add_up_is_an_error():
    model = parse("""g (float[T, N] x) => (float[] y) {
        y = Scan(x) <num_scan_inputs = 1,
            body = b (float[N] a) => (float[] r) <int64[2] parts = {1, 3}> {
                s, r = Split(a, parts)
            }>
    }""")
    assert reasons(model) == [None]
    for session in (kf.onnx.session(model, options(log_severity_level=4)), stock(model)):
        assert session.run(None, {"x": np.ones((2, 4), "f")})[0].shape == (2, 3)
        for width in (3, 5):
            with pytest.raises(Exception, match=r"squeeze in the body|Split node"):
                session.run(None, {"x": np.ones((2, width), "f")})
