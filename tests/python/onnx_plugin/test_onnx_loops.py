"""Counted Loops, which run fused where they can and as they were elsewhere."""

import numpy as np
import onnx
import pytest

import keyfold as kf
from keyfold._cli import main
from onnx_models import (
    assert_agrees_with_stock,
    assert_same,
    operators_run,
    options,
    parse,
    reasons,
    stock,
)

RNG = np.random.default_rng(0)
FEEDS = {"n": np.array(4), "start": RNG.random(5, "f"), "x": RNG.random((5, 5), "f")}


def loop(step, header="n, yes", goes_on="Identity(go)"):
    return parse(f"""g (int64 n, float[W] start, float[T, 5] x) => (float[] last, float[] all)
        <bool yes = {{1}}, int64 one = {{1}}, int64 zero = {{0}}> {{
        [steps] last, all = Loop({header}, start) <
            body = step (int64 t, bool go, float[] h) => (bool more, float[] next, float[] out) {{
                more = {goes_on}
                {step}
                next = Add(h, row)
                out = Mul(next, row)
            }}>
    }}""")


READS = [
    "row = Gather(x, t)",
    "row = Gather<axis = -1>(x, t)",
    "u = Add(t, one) row = Gather(x, u)",
    "u = Neg(t) a = Gather(x, u) b = Gather(x, t) row = Sub(a, b)",
    "s = Shape(x) m = Gather(s, zero) k = Sub(m, one) u = Sub(k, t) row = Gather(x, u)",
    "row = Cast<to = 1>(t)",
    "row = Neg(start)",
]


@pytest.mark.parametrize("step", READS)
@pytest.mark.parametrize("header", ["n, yes", "n, "])
def test_a_counted_loop_runs_fused(step, header, tmp_path):
    model = loop(step, header)
    assert_agrees_with_stock(model, FEEDS)
    ran = operators_run(model, FEEDS, tmp_path)
    assert "Loop" in ran and "Mul" not in ran
    rewritten = kf.onnx.rewrite(model)
    assert kf.onnx.rewrite(rewritten).graph.node == rewritten.graph.node


@pytest.mark.parametrize(
    "changed", [{"n": np.array(0)}, {"n": np.array(-1)}, {"start": np.float32([7])}], ids=str
)
def test_what_a_scan_cannot_do_runs_as_the_loop_that_it_was(changed):
    assert_agrees_with_stock(loop(READS[0]), FEEDS | changed)


@pytest.mark.parametrize("step", READS[:3:2])
def test_a_step_past_the_end_is_the_runtimes_error(step):
    with pytest.raises(Exception, match="indices element out of data bounds"):
        kf.onnx.session(loop(step), options(log_severity_level=4)).run(
            None, FEEDS | {"n": np.array(6)}
        )


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (loop(READS[0], goes_on="Less(t, one)"), "its condition may end it early"),
        (loop(READS[0], ", yes", "Less(t, one)"), "it has no trip count"),
        (loop("u = Mul(t, t) v = Mod(u, n) row = Gather(x, v)"), "input 1 is not a constant"),
        (loop("row = Sin(h)"), "its body uses Sin"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_loop_that_is_left_says_why(model, reason):
    assert reason in reasons(model)[0]
    assert_same(kf.onnx.session(model).run(None, FEEDS), stock(model).run(None, FEEDS))


def appending(result):
    return parse(f"""g (int64 n, float[5] start, float[T, 5] x) => (float[] y) {{
        none = SequenceEmpty()
        last, all = Loop(n, , start, none) <body = step (int64 t, bool go, float[5] h,
            seq(float[5]) done) => (bool more, float[5] next, seq(float[5]) longer) {{
                more = Identity(go)
                row = Gather(x, t)
                next = Add(h, row)
                longer = SequenceInsert(done, next)
            }}>
        y = {result}
    }}""")


@pytest.mark.parametrize("axis", [0, -1])
def test_a_list_that_is_stacked_is_a_scans_output(axis):
    stacking = f"ConcatFromSequence<axis = {axis}, new_axis = 1>(all)"
    assert_agrees_with_stock(appending(stacking), FEEDS)
    assert "carries a list" in reasons(appending(f"ConcatFromSequence<axis = {axis}>(all)"))[0]


SETTING_ROWS = """g (int64 n, float[5] start, float[T, 5] x) => (float[T, 5] y) {
    [steps] y = Loop(n, , x) <body = step (int64 t, bool go, float[T, 5] table)
        => (bool more, float[T, 5] next) <int64[2] one = {1, 1}, int64[2] wide = {1, 5}> {
            more = Identity(go)
            at = Reshape(t, one)
            row = Reshape(start, wide)
            [write] next = ScatterND(table, at, row)
        }>
}"""


def test_nodes_can_be_taken_or_left_by_name(tmp_path, capsys):
    def domains(model):
        return {node.domain for node in model.graph.node[0].attribute[0].g.node}

    model = parse(SETTING_ROWS)
    assert "sets one slice" in reasons(model)[1]
    assert "keyfold" in domains(kf.onnx.rewrite(model, take=["steps/write"]))
    forced = kf.onnx.session(model, take="steps/write")
    assert_same(forced.run(None, FEEDS), stock(model).run(None, FEEDS))
    assert kf.onnx.rewrite(loop(READS[0]), leave=["steps"]) == loop(READS[0])
    for choices, message in [
        ({"take": ["steps"]}, "cannot take the node 'steps': its body uses ScatterND"),
        ({"leave": ["step"]}, "no node is named 'step'"),
        ({"take": ["steps"], "leave": ["steps"]}, "both take and leave"),
    ]:
        with pytest.raises(ValueError, match=message):
            kf.onnx.session(model, **choices)
    onnx.save(model, path := str(tmp_path / "model.onnx"))
    assert main(["onnx", path, "--leave", "steps", "--take", "steps/write"]) == 0
    assert capsys.readouterr().out.splitlines()[:2] == [
        "left   Loop             steps: it is named in leave",
        "taken  ScatterND        steps/write",
    ]
