"""A gather, a Mul and a scatter as one node, with the bits that they have apart."""

import numpy as np
import pytest

import keyfold as kf
from onnx_models import assert_same, model_of, options, parse, verdicts

ELEMENTS = """gathered = Gather(x, rows) messages = Mul(w, gathered) shape = Shape(messages)
    repeated = Expand(ids, shape)
    y = ScatterElements<reduction = "add">(data, repeated, messages)"""
TUPLES = """gathered = GatherND(x, rows) messages = Mul(gathered, w)
    y = ScatterND<reduction = "add">(data, ids, messages)"""


def drawn(nodes, edges, row=(3,), dtype="f", heads=None):
    rng = np.random.default_rng(edges)
    x, data = rng.normal(size=(2, nodes, *row)).astype(dtype)
    w = rng.normal(size=(edges, *(heads or [1] * len(row)))).astype(dtype)
    ids = (rng.zipf(1.3, edges) % nodes).reshape(-1, *[1] * len(row))
    return {"data": data, "x": x, "w": w, "rows": rng.integers(nodes, size=edges), "ids": ids}


def model(nodes, feeds, outputs=("y",)):
    made = model_of(parse(f"g () => () {{ {nodes} }}").graph.node, feeds, outputs)
    for each in made.graph.input:
        each.type.tensor_type.shape.dim[0].dim_param = f"{each.name}_length"
    return made


def apart(feeds):
    messages = feeds["w"] * feeds["x"][feeds["rows"].ravel()]
    return kf.scatter_nd(feeds["data"], feeds["ids"].reshape(-1, 1), messages, "add")


def fused(nodes, feeds, threads=2):
    made = model(nodes, feeds)
    assert "fused with its Gather" in verdicts(made)[-1].remark
    assert not {"Gather", "GatherND", "Mul"} & {n.op_type for n in kf.onnx.rewrite(made).graph.node}
    return kf.onnx.session(made, options(threads, log_severity_level=4)).run(None, feeds)


@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize(
    "feeds",
    [
        (5, 0),
        (5, 40),
        (50, 300_000, ()),
        (200_000, 300_000, ()),
        (3000, 200_000, (2,), "d"),
        (1 << 20, 3000, (4,)),
        (500, 9000, (4, 8), "f", (4, 1)),
        (9000, 200_000, (100,)),
    ],
    ids=str,
)
def test_the_bits_are_those_of_the_nodes_apart(feeds, threads):
    feeds = drawn(*feeds)
    assert_same(fused(ELEMENTS, feeds, threads), [apart(feeds)])
    feeds |= {name: feeds[name].reshape(-1, 1) for name in ("rows", "ids")}
    feeds["ids"].sort(axis=0)
    assert_same(fused(TUPLES, feeds, threads), [apart(feeds)])


@pytest.mark.parametrize(
    "change",
    [
        lambda feeds: {"rows": feeds["rows"] - 5},
        lambda feeds: {"ids": feeds["ids"] - 5},
        lambda feeds: {"w": feeds["w"][:1]},
        lambda feeds: {"rows": feeds["rows"][:1]},
    ],
)
def test_negative_indices_and_broadcasts(change):
    feeds = drawn(5, 40)
    feeds |= change(feeds)
    assert_same(fused(ELEMENTS, feeds), [apart(feeds)])


@pytest.mark.parametrize("name", ["rows", "ids"])
def test_a_bad_index_is_an_error(name):
    feeds = drawn(5, 40)
    feeds[name][7] = 5
    with pytest.raises(Exception, match=r"indices\[7, 0\] is 5"):
        fused(ELEMENTS, feeds)


@pytest.mark.parametrize(("dtype", "outputs"), [("f", ("y", "messages")), ("float16", ("y",))])
def test_messages_that_are_needed_or_rounded_are_made(dtype, outputs):
    feeds = drawn(5, 40, dtype=dtype)
    made = model(ELEMENTS, feeds, outputs)
    assert [(each.reason, each.remark) for each in verdicts(made)] == [(None, "")]
    assert_same(kf.onnx.session(made).run(["y"], feeds), [apart(feeds)])
