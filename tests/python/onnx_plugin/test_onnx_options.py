"""A session's options, and a model's faults, mean to keyfold what they mean to ONNX Runtime."""

import shutil
import threading
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import numpy_helper

import keyfold as kf
import processes
from onnx_models import assert_agrees_with_stock, assert_same, options, parse, reasons, stock

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
FOLDER = "session.model_external_initializers_file_folder_path"
WIDTH = 8192
FEEDS = {"x": np.ones(WIDTH, "f"), "axis": np.array(0)}


def scaled_sums(factor, width=WIDTH):
    model = parse(
        "g (float[N] x, int64 axis) => (float[N] y) { s = CumSum(x, axis) y = Mul(s, w) }"
    )
    model.graph.initializer.append(numpy_helper.from_array(np.full(width, factor, "f"), "w"))
    return model


def saved(folder, factor, width=WIDTH):
    folder.mkdir()
    path = folder / "model.onnx"
    storage = {"save_as_external_data": True, "location": "data", "size_threshold": 0}
    onnx.save(scaled_sums(factor, width), path, **storage)
    return path


def factor_of(session):
    return session.run(None, FEEDS)[0][0]


def value(array):
    return ort.OrtValue.ortvalue_from_numpy(array)


def test_options_keep_no_models_folder(tmp_path):
    paths, shared = [saved(tmp_path / name, at) for at, name in enumerate("abc")], options()
    first = kf.onnx.session(paths[0], shared)
    assert factor_of(ort.InferenceSession(paths[1], shared)) == 1
    assert factor_of(kf.onnx.session(paths[2], shared)) == 2
    first.set_providers(["CPUExecutionProvider"])
    assert factor_of(first) == 0
    assert factor_of(ort.InferenceSession(paths[1], shared)) == 1


def test_a_folder_in_the_options_holds_the_data(tmp_path):
    path, elsewhere, named = saved(tmp_path / "a", 1), saved(tmp_path / "b", 2), options()
    named.add_session_config_entry(FOLDER, str(elsewhere.parent))
    expected = factor_of(ort.InferenceSession(path, named))  # It depends on the runtime's version.
    assert factor_of(kf.onnx.session(path, named)) == expected
    assert factor_of(kf.onnx.session(path.read_bytes(), named)) == 2


@pytest.mark.parametrize("width", [1, WIDTH])
def test_external_initializers_need_no_file(tmp_path, width):
    path, given, weight = saved(tmp_path / "a", 1, width), options(), value(np.full(width, 7, "f"))
    given.add_external_initializers(["w"], [weight])
    assert factor_of(kf.onnx.session(path, given)) == 7
    (path.parent / "data").unlink()
    assert factor_of(kf.onnx.session(path, given)) == 7


def test_a_session_keeps_its_weights_when_the_file_changes(tmp_path):
    onnx.save(scaled_sums(3), path := tmp_path / "model.onnx")
    session = kf.onnx.session(path)
    onnx.save(scaled_sums(4), path)
    assert factor_of(session) == 3


@pytest.mark.parametrize("outer", [True, False])
def test_a_replaced_initializer_reaches_a_fused_body(outer):
    declared = "<float[1] gain = {0.5}, int64[1] axes = {0}>"
    model = parse(f"""g (float[3, 2, 2] x) => (float[3, 2] y) {declared * outer} {{
        y = Scan(x) <num_scan_inputs = 1,
            body = step (float[2, 2] a) => (float[2] b) {declared * (not outer)} {{
                scaled = Mul(a, gain)
                b = ReduceSum<keepdims = 0>(scaled, axes)
            }}>
    }}""")
    feeds, given = {"x": np.arange(12, dtype="f").reshape(3, 2, 2)}, options(log_severity_level=4)
    gain, axes = value(np.float32([2])), value(np.array([1]))
    given.add_initializer("gain", gain)
    assert_same(kf.onnx.session(model, given).run(None, feeds), [2 * feeds["x"].sum(1)])
    given.add_initializer("axes", axes)
    with pytest.raises(Exception, match=r"an initializer that gives the body axes.* was replaced"):
        kf.onnx.session(model, given).run(None, feeds)
    assert_same(kf.onnx.session(model, given, leave="y").run(None, feeds), [2 * feeds["x"].sum(2)])


def test_a_free_dimension_override_reaches_the_outputs():
    model = parse("""g (float[N, 2] x, int64 axis) => (float[M, 2] y) {
        sums = CumSum(x, axis)
        y = Concat<axis = 0>(sums, sums)
    }""").SerializeToString()
    given = options()
    given.add_free_dimension_override_by_name("N", 3)
    for session in (kf.onnx.session(model, given), ort.InferenceSession(model, given)):
        assert (session.get_inputs()[0].shape, session.get_outputs()[0].shape) == ([3, 2], [6, 2])


def test_terminate_ends_a_fused_loop():
    model = parse("""g (float[256, 256] start, int64 n) => (float[256, 256] y) {
        y = Loop(n, , start) <body = step (int64 i, bool go, float[256, 256] h)
            => (bool more, float[256, 256] next) { more = Identity(go) next = Tanh(h) }>
    }""")
    assert reasons(model) == [None]
    session, run = kf.onnx.session(model, options(2, log_severity_level=4)), ort.RunOptions()
    feeds = {"start": np.ones((256, 256), "f"), "n": np.array(10**7)}  # Many minutes of work.
    threading.Timer(0.2, setattr, (run, "terminate", True)).start()
    with pytest.raises(Exception, match="terminate flag"):
        session.run(None, feeds, run)
    run.terminate = False
    assert session.run(None, feeds | {"n": np.array(1)}, run)[0][0, 0] == np.tanh(np.float32(1))


@pytest.mark.parametrize(("length", "stale"), [("3", "1, 2"), ("N", "1, 2"), ("3", "6")])
def test_a_stale_shape_is_not_trusted(length, stale):
    model = parse(f"""g (float[{length}, 2] x, int64 axis) => (int64[2] shape) <float[{stale}] s> {{
        s = CumSum(x, axis)
        shape = Shape(s)
    }}""")
    feeds = {"x": np.ones((3, 2), "f"), "axis": np.array(0)}
    assert kf.onnx.session(model).run(None, feeds)[0].tolist() == [3, 2]


def test_the_default_of_an_input_is_not_taken_for_its_value():
    model = parse("""g (float[6] x, int64 axis, int64[2] lengths = {2, 3}) => (int64[2] shape) {
        rows = Reshape(x, lengths)
        s = CumSum(rows, axis)
        shape = Shape(s)
    }""")
    feeds = {"x": np.ones(6, "f"), "axis": np.array(0), "lengths": np.array([3, 2])}
    assert_agrees_with_stock(model, feeds)


def test_nodes_may_come_in_any_order():
    model = parse("""g (float[3] x, int64 axis) => (float[3] y) {
        y = CumSum(b, axis)
        a = Neg(x)
        b = Abs(a)
    }""")
    assert_agrees_with_stock(model, {"x": np.float32([1, 2, 4]), "axis": np.array(0)})


def scan_of(nodes):
    return f"y = Scan(x) <num_scan_inputs = 1, body = b (a) => (r) {{ {nodes} }}>"


@pytest.mark.parametrize(
    ("opset", "nodes"),
    [
        (18, "y = ScatterND(x, narrow, x)"),
        (18, "y = ScatterElements<broadcast_indices = 1>(x, at, x)"),
        (18, "y = GatherND(x, at, at)"),
        (18, "y = Scatter(x, at, x)"),
        (13, 'y = ScatterElements<reduction = "add">(x, at, x)'),
        (10, "y = CumSum(x, at)"),
        (18, "y = GatherElements(x, at) unread = Add(x, at)"),
        (18, scan_of("r = Swish(a)")),
        (18, scan_of("r = Relu<alpha = 1.0>(a)")),
        (18, scan_of("r = Gemm(a, a)")),
        (18, scan_of("p = IsNaN(a) q = Add(p, p) r = Cast<to = 1>(q)")),
    ],
)
def test_what_the_runtime_refuses_is_refused(opset, nodes):
    inputs = "float[2, 1] x, int64[2, 1] at, int32[2, 1] narrow"
    model = parse(f"g ({inputs}) => (float[] y) {{ {nodes} }}", opset)
    with pytest.raises(Exception, match="ONNXRuntimeError") as expected:
        stock(model)
    with pytest.raises(expected.type):
        kf.onnx.session(model)


def test_a_rewrite_that_cannot_open_gives_way_to_the_runtime(monkeypatch):
    monkeypatch.setattr("keyfold.onnx._rewrite._DOMAIN_VERSION", -1)
    with pytest.warns(RuntimeWarning, match="cannot open the rewritten model.*own kernels"):
        assert factor_of(kf.onnx.session(scaled_sums(3))) == 3


def test_the_ort_format_runs_with_a_warning(tmp_path):
    path = str(tmp_path / "model.ort")
    saving = options(optimized_model_filepath=path, log_severity_level=3)
    ort.InferenceSession(scaled_sums(3).SerializeToString(), saving)
    with pytest.warns(RuntimeWarning, match="ORT format"):
        assert factor_of(kf.onnx.session(path)) == 3


def test_a_model_with_nothing_to_take_needs_neither_onnx_nor_the_library(tmp_path):
    onnx.save(parse("g (float[2] x) => (float[2] y) { y = Neg(x) }"), path := tmp_path / "m.onnx")
    code = f"""
        import keyfold.onnx
        session = keyfold.onnx.session({str(path)!r})
        print(session.run(None, {{"x": np.ones(2, "f")}})[0], "onnx" in sys.modules)
        print("libkeyfold_onnx" in open("/proc/self/maps").read())
    """
    assert processes.run(code).splitlines() == ["[-1. -1.] False", "False"]


def test_a_session_holds_its_weights_once(tmp_path):
    onnx.save(scaled_sums(3, 2**25), path := tmp_path / "m.onnx")
    code = f"""
        import keyfold.onnx, onnxruntime
        session = eval(os.environ["OPEN"])({str(path)!r})
        files = [f"/proc/self/fd/{{each}}" for each in os.listdir("/proc/self/fd")]
        in_files = sum(os.path.getsize(each) for each in files if os.path.isfile(each))
        print(int(open("/proc/self/statm").read().split()[1]) * 4096 + in_files)
    """
    openers = ("keyfold.onnx.session", "onnxruntime.InferenceSession")
    ours, theirs = (int(processes.run(code, OPEN=each)) for each in openers)
    assert ours - theirs < path.stat().st_size / 2


def test_a_copy_of_the_library_alone_serves_two_runtimes(tmp_path):
    library = shutil.copy(kf.onnx.library_path(), tmp_path)
    (second,) = Path(ort.__file__).parent.glob("capi/libonnxruntime.so.*")
    onnx.save(kf.onnx.rewrite(scaled_sums(3, 1)), path := tmp_path / "m.onnx")
    code = f"""
        import ctypes, onnxruntime
        from ctypes import CFUNCTYPE, POINTER, c_uint32, c_void_p

        # The wheel's C library is another runtime than its Python extension.
        runtime = ctypes.CDLL({str(second)!r})
        runtime.OrtGetApiBase.restype = POINTER(c_void_p)
        base = runtime.OrtGetApiBase()
        api = CFUNCTYPE(POINTER(c_void_p), c_uint32)(base[0])(18)
        other = c_void_p()
        CFUNCTYPE(c_void_p, c_void_p)(api[10])(ctypes.byref(other))  # CreateSessionOptions
        plugin = ctypes.CDLL({library!r})
        plugin.RegisterCustomOps.restype = c_void_p
        print(plugin.RegisterCustomOps(other, base))

        options = onnxruntime.SessionOptions()
        options.register_custom_ops_library({library!r})
        session = onnxruntime.InferenceSession({str(path)!r}, options)
        print(session.run(None, {{"x": np.ones(2, "f"), "axis": np.array(0)}})[0])
        maps = open("/proc/self/maps").read()
        print("libhwy" in maps, "libkeyfold.so" in maps)
    """
    assert processes.run(code).splitlines() == ["None", "[3. 6.]", "False False"]
