"""`rewrite`, `session` and `keyfold onnx`: which nodes move, and how models are read and saved."""

import gc
import os
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import numpy_helper

import keyfold as kf
from keyfold._cli import main
from keyfold.onnx import _files
from keyfold.onnx._graphs import all_nodes
from onnx_models import (
    assert_agrees_with_stock,
    assert_same,
    one_node,
    options,
    parse,
    reasons,
    run_session,
    stock,
    verdicts,
    with_library,
)

TABLE = np.arange(3000, dtype="f").reshape(1000, 3)
LOOKUP = {"at": np.array([[999], [2]])}
LOOKED_UP = [TABLE[[999, 2]].cumsum(1)]


def lookup_model(table=TABLE):
    model = parse("""g (int64[N, 1] at) => (float[N, ?] y) {
        [lookup] rows = GatherND(table, at)
        [running] y = CumSum(rows, axis)
    }""")
    for name, value in (("table", table), ("axis", np.array(1))):
        model.graph.initializer.add().CopyFrom(numpy_helper.from_array(value, name))
    return model


@pytest.fixture
def external(tmp_path):
    path = tmp_path / "source" / "model.onnx"
    path.parent.mkdir()
    onnx.save(
        lookup_model(), path, save_as_external_data=True, location="weights", size_threshold=0
    )
    return path


def keyfold_onnx(*arguments):
    return main(["onnx", *map(str, arguments)])


def test_rewrite_returns_a_valid_copy_and_can_be_repeated():
    model = lookup_model()
    rewritten = kf.onnx.rewrite(model)
    assert model == lookup_model()
    onnx.checker.check_model(rewritten)
    assert [node.domain for node in rewritten.graph.node] == ["keyfold", "keyfold"]
    assert rewritten.graph.output == model.graph.output
    assert kf.onnx.rewrite(rewritten) == rewritten
    assert_same(with_library(rewritten.SerializeToString()).run(None, LOOKUP), LOOKED_UP)
    with pytest.raises(Exception, match="keyfold"):
        stock(rewritten)


def test_a_model_with_nothing_to_take_is_unchanged():
    for model, _ in (one_node("Relu", [1.0]), one_node("GatherND", np.array(["a"], object), [[0]])):
        assert kf.onnx.rewrite(model) == model


def test_session_takes_what_inference_session_takes(tmp_path):
    model, path = lookup_model(), tmp_path / "módel one.onnx"
    onnx.save(model, path)
    shared = options(2)
    for source in (model, model.SerializeToString(), path, str(path), kf.onnx.rewrite(path)):
        session = kf.onnx.session(source, sess_options=shared, providers=["CPUExecutionProvider"])
        assert isinstance(session, ort.InferenceSession)
        assert session.get_session_options().intra_op_num_threads == 2
        assert_same(session.run(None, LOOKUP), LOOKED_UP)
    del shared
    session.set_providers(["CPUExecutionProvider"])
    assert_same(session.run(None, LOOKUP), LOOKED_UP)


def test_a_build_without_the_library_says_what_is_missing(monkeypatch, tmp_path):
    monkeypatch.setattr(kf._core, "__file__", str(tmp_path / "_core.so"))
    with pytest.raises(FileNotFoundError, match=r"onnxruntime_c_api\.h"):
        kf.onnx.session(lookup_model())


def test_nodes_inside_loops_branches_and_functions():
    text = """g (float[3] x, int64[3] n, int64[2, 1] at, bool flag) => (float[3] y, int64[3] m) {
        twice = Constant<value = int64 {2}>()
        [loop] y = Loop(twice, , x) <
            body = each (int64 i, bool go, float[3] v) => (bool more, float[3] w) {
            more = Identity(go)
            [branch] w = If(flag) <
                then_branch = yes () => (float[3] a) {
                    [read] picked = GatherND(v, at)
                    [write] a = ScatterND<reduction = "add">(v, at, picked)
                },
                else_branch = no () => (float[3] b) { b = local.outer(v) }>
        }>
        m = local.running<backwards = 1>(n)
    }
    <domain: "local", opset_import: ["": 17]>
    running <backwards: int = 0> (x) => (y) {
        axis = Constant<value = int64 {0}>()
        y = CumSum<reverse: int = @backwards>(x, axis)
    }
    <domain: "local", opset_import: ["": 18, "local": 1]>
    outer (x) => (y) { y = local.running(x) }"""
    model = parse(text, domains=', "local": 1')
    places = [verdict.place for verdict in verdicts(model)]
    assert places == ["loop", "loop/branch/read", "loop/branch/write", "loop/branch/b", "m"]
    assert reasons(model) == ["its body uses If, which keyfold cannot fuse", *[None] * 4]
    feeds = {"x": np.float32([1, 2, 3]), "n": np.array([1, 2, 4]), "at": np.array([[2], [2]])}
    for flag in (True, False):
        given = feeds | {"flag": np.array(flag)}
        assert_same(kf.onnx.session(model).run(None, given), stock(model).run(None, given))


def test_constant_lookups_are_left_to_be_computed_at_load():
    model = parse("""g () => (float[2] y) <float[2] c = {1, 2}, int64[2] at = {1, 0}> {
        picked = GatherElements(c, at)
        added = ScatterElements<reduction = "add">(c, at, picked)
        y = GatherElements(added, at)
    }""")
    first, *others = reasons(model)
    assert "constant" in first and others == [None, None]
    assert kf.onnx.session(model).run(None, {})[0].tolist() == [4, 2]


@pytest.mark.parametrize(("length", "is_taken"), [(256, False), (257, True)])
def test_a_constant_sum_is_left_only_if_the_bits_agree(length, is_taken):
    x = np.random.default_rng(0).random(length, "f")
    model = parse("g () => (float[N] y) <int64 axis = {0}> { y = CumSum(x, axis) }")
    model.graph.initializer.append(numpy_helper.from_array(x, "x"))
    assert (reasons(model) == [None]) == is_taken
    assert_same(kf.onnx.session(model).run(None, {}), [kf.cumsum(x)])


def test_an_initializer_that_is_an_input_can_still_be_fed():
    model = parse("""g (float[3] x, float factor = {2}) => (float[3] y) {
        y = Scan(x) <num_scan_inputs = 1, body = b (float t) => (float e) { e = Mul(t, factor) }>
    }""")
    x = {"x": np.float32([1, 2, 3])}
    assert_agrees_with_stock(model, x)
    assert_agrees_with_stock(model, x | {"factor": np.array(5, "f")})


def test_an_unknown_reduction_is_not_guessed():
    model, _ = one_node("ScatterND", [1.0], [[0]], [1.0], reduction="median")
    assert "median" in reasons(model)[0]


def test_large_weights_come_through_wherever_they_lie():
    model = parse("""g (float[2, 5000] x) => (float[2, 5000] y) {
        scanned = Scan(x) <num_scan_inputs = 1, body = b (float[5000] a) => (float[5000] r) {
            inner = Constant<value = float {0}>()
            r = Sum(a, own, inner, outer)
        }>
        y = Add(scanned, own_)
    }""")
    rng, body = np.random.default_rng(0), model.graph.node[0].attribute[1].g
    own, inner, outer, other = rng.random((4, 5000), "f")
    body.initializer.append(numpy_helper.from_array(own, "own"))
    body.node[0].attribute[0].t.CopyFrom(numpy_helper.from_array(inner))
    model.graph.initializer.append(numpy_helper.from_array(outer, "outer"))
    model.graph.initializer.append(onnx.helper.make_tensor("own_", 1, [5000], other.tolist()))
    assert kf.onnx.rewrite(model.SerializeToString()) == kf.onnx.rewrite(model)
    x = rng.random((2, 5000), "f")
    expected = [x + own + inner + outer + other]
    assert_same(run_session(model, {"x": x}), expected)
    saved = kf.onnx.rewrite(model).SerializeToString()
    assert_same(with_library(saved).run(None, {"x": x}), expected)


def test_external_data(external):
    assert_same(kf.onnx.session(external).run(None, LOOKUP), LOOKED_UP)
    loaded = kf.onnx.rewrite(external).SerializeToString()
    assert_same(with_library(loaded).run(None, LOOKUP), LOOKED_UP)


def test_external_data_behind_the_links_of_a_download_cache(external, tmp_path):
    for index, name in enumerate(("model.onnx", "weights")):
        (tmp_path / "snapshot").mkdir(exist_ok=True)
        blob = (external.parent / name).rename(external.parent / f"blob{index}")
        (tmp_path / "snapshot" / name).symlink_to(blob)
    assert_same(kf.onnx.session(tmp_path / "snapshot/model.onnx").run(None, LOOKUP), LOOKED_UP)


def test_a_model_too_large_for_one_message_goes_through_a_file(monkeypatch, tmp_path):
    monkeypatch.setattr(_files, "_LARGEST_MESSAGE", 1000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    session = kf.onnx.session(lookup_model())
    assert_same(session.run(None, LOOKUP), LOOKED_UP)
    assert len(list(tmp_path.glob("*/model.onnx.data"))) == 1
    del session
    gc.collect()
    assert not list(tmp_path.iterdir())


@pytest.mark.stress
def test_a_model_over_two_gigabytes(tmp_path):
    table = np.zeros((2**29 // 1000 + 1000, 1000), "f")
    table[-1] = 1
    feeds, expected = {"at": np.array([[-1]])}, [table[-1:].cumsum(1)]
    model = lookup_model(table)
    del table
    assert_same(kf.onnx.session(model).run(None, feeds), expected)
    path, out = tmp_path / "large.onnx", tmp_path / "out" / "large.onnx"
    onnx.save(model, path, save_as_external_data=True)
    del model
    assert_same(kf.onnx.session(path).run(None, feeds), expected)
    out.parent.mkdir()
    assert keyfold_onnx(path, "-o", out) == 0
    assert_same(with_library(out).run(None, feeds), expected)


def test_command_reports_each_node(tmp_path, capsys):
    model = parse("""g (string[2] words, float[2] x, int64[2] at) => (string[2] a, float[2] b) {
        [names] a = GatherElements(words, at)
        b = GatherElements(x, at)
    }""")
    onnx.save(model, tmp_path / "model.onnx")
    assert keyfold_onnx(tmp_path / "model.onnx") == 0
    assert capsys.readouterr().out.splitlines() == [
        "left   GatherElements   names: its data has type string",
        "taken  GatherElements   b",
        "keyfold takes 1 of 2 scatter, gather and scan nodes",
    ]
    assert os.listdir(tmp_path) == ["model.onnx"]


@pytest.mark.parametrize(
    ("name", "added"),
    [
        ("source/model.onnx", []),
        ("source/fast.onnx", ["source/fast.onnx"]),
        ("fast.onnx", ["fast.onnx", "fast.onnx.data"]),
    ],
)
def test_command_saves_a_model_that_runs(external, tmp_path, name, added):
    before = set(tmp_path.rglob("*"))
    for _ in range(2):
        assert keyfold_onnx(external, "-o", tmp_path / name) == 0
    assert set(tmp_path.rglob("*")) - before == {tmp_path / each for each in added}
    assert {node.domain for node in onnx.load(tmp_path / name).graph.node} == {"keyfold"}
    assert_same(with_library(tmp_path / name).run(None, LOOKUP), LOOKED_UP)


def test_a_failed_save_changes_nothing(external, tmp_path, monkeypatch, capsys):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def full_disk(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "out.onnx").write_bytes(b"the last good model")
    before = contents()
    monkeypatch.setattr(os, "fsync", full_disk)
    for out, message in [
        (tmp_path / "out.onnx", "No space left"),
        (external.parent / "weights", "holds the model's external data"),
        (tmp_path / "nowhere" / "out.onnx", "a folder that exists"),
    ]:
        assert keyfold_onnx(external, "-o", out) != 0
        assert message in capsys.readouterr().err
        assert contents() == before


@pytest.mark.parametrize(
    "content", [b"", b"some text\n", lookup_model().SerializeToString()[:99]], ids=len
)
def test_command_refuses_what_is_not_a_model(tmp_path, capsys, content):
    (tmp_path / "bad.onnx").write_bytes(content)
    assert keyfold_onnx(tmp_path / "bad.onnx", "-o", tmp_path / "out.onnx") != 0
    assert "bad.onnx is not an ONNX model" in capsys.readouterr().err
    assert os.listdir(tmp_path) == ["bad.onnx"]


@pytest.mark.parametrize("size", [None, 100])
def test_command_names_external_data_that_is_missing_or_short(external, tmp_path, capsys, size):
    weights = external.parent / "weights"
    weights.unlink() if size is None else os.truncate(weights, size)
    assert keyfold_onnx(external, "-o", tmp_path / "out.onnx") != 0
    assert "external data" in capsys.readouterr().err.lower()
    assert os.listdir(tmp_path) == ["source"]


def test_a_model_saved_by_the_first_release_still_runs():
    """The saved file is `keyfold onnx` of the text beside it, and must never be made again."""
    folder = Path(__file__).parents[1] / "data"
    original = onnx.parser.parse_model((folder / "onnx_version_1.txt").read_text())
    saved = folder / "onnx_version_1.onnx"
    operators = {node.op_type for node in onnx.load(saved).graph.node if node.domain == "keyfold"}
    assert len(operators) == 6
    rng = np.random.default_rng(0)
    feeds = {"x": rng.random((5, 4), "f"), "rows": np.array([[4], [0], [4], [-2], [1]])}
    assert_same(with_library(saved).run(None, feeds), stock(original).run(None, feeds), 1e-5)


def test_a_model_saved_in_version_2_still_runs():
    """The same holds for this file."""
    folder = Path(__file__).parents[1] / "data"
    original = onnx.parser.parse_model((folder / "onnx_version_2.txt").read_text())
    saved = folder / "onnx_version_2.onnx"
    assert len({node.op_type for node in all_nodes(onnx.load(saved)) if node.domain}) == 7
    rng = np.random.default_rng(0)
    feeds = {"x": rng.random((5, 4), "f"), "w": rng.random((4, 1), "f")}
    feeds |= {"rows": np.array([4, 0, 4, 1]), "ids": np.array([[2], [2], [0], [3]])}
    for ends in ([1, 1, 4], [2, 3, 3]):
        given = feeds | {"starts": np.array([0, 1, 1]), "ends": np.array(ends)}
        assert_same(with_library(saved).run(None, given), stock(original).run(None, given), 1e-6)
