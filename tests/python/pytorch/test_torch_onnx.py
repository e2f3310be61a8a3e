"""torch.onnx.export turns keyfold's calls into standard nodes that ONNX Runtime agrees on."""

import pytest

import keyfold as kf

torch = pytest.importorskip("torch")
onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")

from torch_references import integers, normal  # noqa: E402

PLAN = kf.Plan(torch.tensor([2, -1, 0]), 4, invalid="drop")
RANGES = kf.Plan.from_offsets([0, 2, 2, 3])


class Model(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, ids, rows):
        return self.function(x, ids, rows)


def everything(x, ids, rows):
    nodes, edges = x.shape[0], kf.gather_nd(x, rows[:, None])
    shares = kf.segment_softmax(edges[:, 0], ids, nodes, invalid="drop")
    spread = ids[:, None].expand_as(edges)
    return (
        kf.segment_reduce(x, ids, nodes, "mean", rows=rows, weights=shares, invalid="drop"),
        kf.segment_reduce(x, PLAN, reduce="max", axis=1, fill=5),
        kf.segment_reduce(x, RANGES, reduce="prod", axis=-1),
        kf.int_bincount(ids, -1, 3),
        kf.unsorted_segment_min(edges, ids, nodes),
        kf.unsorted_segment_sum(edges, spread, nodes),
        kf.scatter_nd(x, torch.stack([rows, ids], 1), shares, "add", invalid="drop"),
        kf.scatter_elements(x, spread, edges, "max"),
        kf.cumsum(x, -1, exclusive=True, reverse=True),
        kf.cumsum(x, 1, initial=x[:, 0]),
        kf.sampled_dot(x, x, ids, rows, invalid="drop"),
        kf.segment_reduce(
            x[:, None].expand(-1, 2, -1), rows, nodes, rows=rows, weights=edges[:, None]
        ),
    )


def arguments(nodes, edges):
    x = normal(nodes, 3, dtype=torch.float32).detach()
    return x, integers(-1, nodes - 1, edges), integers(0, nodes, edges, seed=1)


def test_standard_nodes_for_any_size():
    nodes, edges = torch.export.Dim("nodes"), torch.export.Dim("edges")
    sizes = ({0: nodes}, {0: edges}, {0: edges})
    model = Model(everything).eval()
    proto = torch.onnx.export(
        model, arguments(6, 9), dynamic_shapes=sizes, verbose=False
    ).model_proto
    assert {node.domain for node in proto.graph.node} == {""}
    assert {"ScatterElements", "CumSum"} <= {node.op_type for node in proto.graph.node}
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    given = arguments(8, 40)
    feed = {name: each.numpy() for name, each in zip(("x", "ids", "rows"), given, strict=True)}
    results = [torch.from_numpy(each) for each in session.run(None, feed)]
    torch.testing.assert_close(results, everything(*given))


def test_a_plan_as_an_input():
    model = Model(lambda x, plan, _rows: kf.segment_reduce(x, plan, reduce="mean")).eval()
    x, ids, rows = arguments(6, 9)
    plans = [kf.Plan(each, 4, rows=rows, invalid="drop") for each in (ids, ids.flip(0))]
    program = torch.onnx.export(model, (x, plans[0], rows), verbose=False)
    torch.testing.assert_close(program(x, plans[1], rows)[0], model(x, plans[1], rows))


def test_what_has_no_standard_form_is_named():
    model = Model(lambda x, _ids, _rows: kf.cumsum(x, decay=x)).eval()
    with pytest.raises(torch.onnx.OnnxExporterError, match=r"keyfold\.cumulative"):
        torch.onnx.export(model, arguments(6, 9), verbose=False)
