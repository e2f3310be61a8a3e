"""The torch_scatter stand-in as standard ONNX nodes, which ONNX Runtime runs."""

import math

import pytest

torch = pytest.importorskip("torch")
onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")

import keyfold as kf  # noqa: E402
from torch_scatter_forms import (  # noqa: E402
    DYNAMIC,
    Inputs,
    Model,
    assert_same,
    inputs,
    sampled,
    spoiled,
)


def exported(model, example, **options):
    proto = torch.onnx.export(model.eval(), tuple(example), verbose=False, **options).model_proto
    assert {node.domain for node in proto.graph.node} == {""}
    session = onnxruntime.InferenceSession(proto.SerializeToString())

    def run(given):
        feed = {each.name: getattr(given, each.name).numpy() for each in session.get_inputs()}
        return [torch.from_numpy(each) for each in session.run(None, feed)]

    return run


def with_special_values(given):
    src = given.src + 200  # exp() overflows here.
    src[0, :, 1], src[1, 3, 0], src[1, 2:4, 2] = -math.inf, math.inf, math.nan
    return given._replace(src=src, table=given.table + 200)


SAMPLE = [
    "gather_csr-shared-implied",
    "scatter_max-full-implied",
    "scatter_logsumexp-vector-out",
    "segment_mean_csr-batched-out",
]


@pytest.mark.parametrize("name", sampled(SAMPLE))
def test_any_size(name):
    model = Model(name)
    run = exported(model, inputs(), dynamic_shapes=DYNAMIC)
    for given in (inputs(40, 4), inputs(1, 3), inputs(0, 4), with_special_values(inputs(9, 7))):
        torch.testing.assert_close(run(given), model(*given), equal_nan=True)


def test_integers_are_exact():
    model = Model(
        "scatter_mean-vector-dim_size", "segment_mean_coo-shared-out", "scatter_max-vector-out"
    )
    given = Inputs(*[each.int() for each in inputs()])
    given = given._replace(src=given.src.long() * (2**40 + 1) - 1, table=given.table.long())
    assert_same(exported(model, given)(given), model(*given))


@pytest.mark.parametrize("name", ["scatter_sum-full-out", "segment_sum_csr-batched-implied"])
def test_the_runtime_refuses_a_bad_index(name):
    run = exported(Model(name), inputs())
    faults = [("full", (0, 3, 0), -1), ("full", (0, 3, 0), 5)]
    if "csr" in name:
        faults = [("pointers", (0, 0), -1), ("pointers", (0, 5), 12), ("pointers", (1, 0), 11)]
    for fault in faults:
        with pytest.raises(Exception, match="out of data bounds"):
            run(spoiled(*fault))


def test_keyfolds_own_positions_and_logsumexp():
    def form(given):
        ids, options = given.vector - 1, {"axis": 1, "invalid": "drop"}
        return (
            kf.segment_reduce(given.src, ids, reduce="argmin", fill=99, **options),
            kf.segment_reduce(
                given.table, ids, reduce="argmax", rows=given.vector.flip(0), **options
            ),
            kf.segment_reduce(given.src, ids, reduce="logsumexp", **options),
        )

    model, given = Model(), with_special_values(inputs(9, 7))
    model.forms = [form]
    run = exported(model, inputs(), dynamic_shapes=DYNAMIC)
    torch.testing.assert_close(run(given), model(*given), equal_nan=True)
