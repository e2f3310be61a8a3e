"""A Plan goes where a tensor does: to a device, into checkpoints and into exported programs."""

import copy
import io
import pickle
import subprocess
import sys

import numpy as np
import pytest

import keyfold as kf

torch = pytest.importorskip("torch")

from torch.utils import _pytree as pytree  # noqa: E402

from torch_references import gradients, integers, normal  # noqa: E402

FORMS = ["ids", "rows", "offsets", "offsets and rows"]
every_form = pytest.mark.parametrize("form", FORMS)
every_export = pytest.mark.parametrize(
    ("form", "strict"), [("ids", False), ("offsets and rows", False), ("rows", True)]
)


def make_plan(form, nodes=5, edges=11, seed=0, library=torch.as_tensor):
    """Some of its ids are dropped, and some of its rows."""
    ids, rows = integers(-1, nodes + 1, edges, seed=seed), integers(-1, nodes, edges, seed=seed + 1)
    if form.startswith("offsets"):
        offsets = kf.Plan(ids.clamp(0, nodes - 1), nodes).offsets
        rows = library(rows.abs()) if "rows" in form else None
        return kf.Plan.from_offsets(library(offsets), rows=rows)
    rows = library(rows) if form == "rows" else None
    return kf.Plan(library(ids.int() if seed else ids), nodes, rows=rows, invalid="drop")


def inputs_for(form, nodes=5, edges=11, seed=0):
    x, scores = normal(nodes if "rows" in form else edges, 2), normal(edges, seed=1)
    return x, scores, make_plan(form, nodes, edges, seed)


class Attend(torch.nn.Module):
    def __init__(self, plan=None):
        super().__init__()
        self.plan = plan

    def forward(self, x, scores, plan=None):
        plan = (plan or self.plan).to(x.device)
        total = kf.segment_reduce(x, plan, weights=kf.segment_softmax(scores, plan))
        return total * plan.counts[:, None]

    def get_extra_state(self):
        return self.plan

    def set_extra_state(self, plan):
        self.plan = plan


def assert_attends_alike(function, x, scores, plan):
    found, expected = function(x, scores), Attend()(x, scores, plan)
    assert torch.equal(found, expected)
    assert all(map(torch.equal, gradients(found, [x, scores]), gradients(expected, [x, scores])))
    with torch.no_grad():
        assert torch.equal(function(x, scores), expected)


def saved(value, save=torch.save, **options):
    file = io.BytesIO()
    save(value, file, **options)
    file.seek(0)
    return file


COPIES = {
    "torch.load": lambda plan: torch.load(saved({"plan": plan}))["plan"],
    "old format": lambda plan: torch.load(
        saved(plan, _use_new_zipfile_serialization=False), weights_only=False
    ),
    "pickle": lambda plan: pickle.loads(pickle.dumps(plan)),
    "deepcopy": copy.deepcopy,
    "tree_map": lambda plan: pytree.tree_map(torch.clone, plan),
    "flatten": lambda plan: pytree.tree_unflatten(*pytree.tree_flatten(plan)),
}


@every_form
@pytest.mark.parametrize("make_copy", COPIES.values(), ids=COPIES)
def test_copies(form, make_copy):
    x, scores, plan = inputs_for(form)
    assert repr(make_copy(plan)) == repr(plan)
    assert_attends_alike(Attend(make_copy(plan)), x, scores, plan)


@pytest.mark.parametrize("ids", [[], [[2, 0], [1, 2]], [2**40, 3]], ids=str)
@pytest.mark.parametrize("library", [np.array, torch.tensor])
def test_a_checkpoint_keeps_the_kind_and_any_ids(ids, library):
    ids = library(np.array(ids, np.int64))
    plan = kf.Plan(ids, rows=ids)
    loaded = torch.load(saved(plan))
    assert (repr(loaded), type(loaded.order)) == (repr(plan), type(ids))
    assert loaded.order.tolist() == plan.order.tolist()


def test_a_state_dict():
    x, scores, plan = inputs_for("rows")
    layer = Attend()
    layer.load_state_dict(torch.load(saved(Attend(plan).state_dict())))
    assert_attends_alike(layer, x, scores, plan)


@every_form
def test_to_a_device(form):
    x, scores, plan = inputs_for(form)
    assert plan.to("cpu") is plan.to(torch.device("cpu"), non_blocking=True) is plan
    numpy_plan = make_plan(form, library=np.asarray)
    assert numpy_plan.to("cpu") is numpy_plan
    assert_attends_alike(Attend(numpy_plan.to(x.device)), x, scores, plan)
    on_meta = [plan.to("meta"), numpy_plan.to(torch.device("meta"))]
    on_meta += [torch.load(saved(plan), map_location="meta"), torch.load(saved(on_meta[0]))]
    for moved in on_meta:
        result = Attend()(x.to("meta"), scores.to("meta"), moved)
        assert (repr(moved), moved.order.is_meta, result.shape) == (repr(plan), True, (5, 2))
    with pytest.raises(TypeError, match=r"Plan.to: device is torch.float32"):
        plan.to(torch.float32)


def exported(module, *arguments, **options):
    program = torch.export.export(module, arguments, **options)
    return torch.export.load(saved(program, torch.export.save)).module()


@every_export
def test_an_argument_of_an_exported_program(form, strict):
    nodes, edges = {0: torch.export.Dim("nodes")}, {0: torch.export.Dim("edges")}
    sizes = (edges, edges, [edges, nodes])
    if "rows" in form:
        sizes = (nodes, edges, [edges, nodes, edges, edges])
    program = exported(Attend(), *inputs_for(form), dynamic_shapes=sizes, strict=strict)
    x, scores, plan = inputs_for(form, 7, 600, seed=3)
    assert_attends_alike(lambda x, scores: program(x, scores, plan), x, scores, plan)


def test_a_static_program_refuses_another_number_of_segments():
    program = torch.export.export(Attend(), inputs_for("ids")).module()
    with pytest.raises((AssertionError, RuntimeError), match="plan"):
        program(*inputs_for("ids", nodes=6))


@every_export
def test_an_attribute_of_an_exported_program(form, strict):
    class Layer(torch.nn.Module):
        forward = Attend.forward

    x, scores, plan = inputs_for(form)
    layer = Layer()
    layer.plan = make_plan(form)
    assert_attends_alike(exported(layer, x, scores, strict=strict), x, scores, plan)
    assert_attends_alike(layer, x, scores, plan)


def test_the_result_of_an_exported_program():
    class Prepare(torch.nn.Module):
        def forward(self, ids, rows):
            return kf.Plan(ids, 5, rows=rows, invalid="drop")

    ids, rows = integers(-1, 6, 11), integers(-1, 5, 11, seed=1)
    assert_attends_alike(Attend(exported(Prepare(), ids, rows)(ids, rows)), *inputs_for("rows"))


def test_a_batch_of_plans():
    items = [inputs_for("rows", seed=seed) for seed in range(3)]
    stacked = pytree.tree_map(lambda *leaves: torch.stack(leaves), *items)
    assert torch.equal(torch.vmap(Attend())(*stacked), torch.stack([Attend()(*i) for i in items]))


def test_a_plan_outlives_the_transform_that_made_it():
    x, scores, plan = inputs_for("rows")
    layer = Attend()

    def loss(x):
        layer.plan = make_plan("rows")
        return layer(x, scores).sum()

    torch.func.grad(loss)(x)
    assert_attends_alike(layer, x, scores, plan)


@pytest.mark.parametrize("imports", ["import torch, keyfold", "import keyfold.torch, torch"])
def test_importing_keyfold_is_enough_to_open_its_files(tmp_path, imports):
    x, scores, plan = inputs = inputs_for("rows")
    torch.save((*inputs, Attend()(x, scores, plan)), tmp_path / "inputs.pt")
    code = f"{imports}; *inputs, expected = torch.load('inputs.pt')"
    code += "; assert type(torch.__loader__).__name__ == 'SourceFileLoader'"
    if imports == "import keyfold.torch, torch":
        torch.export.save(torch.export.export(Attend(), inputs), tmp_path / "attend.pt2")
        code = f"{imports}; program = torch.export.load('attend.pt2').module(); {code}"
        code += "; assert program(*inputs).equal(expected)"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0 and "keyfold" not in done.stderr, done.stderr
