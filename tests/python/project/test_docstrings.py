"""Every public function and class is described, with an example that runs."""

import doctest
import inspect
import re

import numpy as np
import pytest

import keyfold as kf

MODULES = [kf, kf.infer, kf.onnx, kf.torch, kf.jax, kf.distributed]
PUBLIC = {
    f"{module.__name__}.{name}": member
    for module in MODULES
    for name in module.__all__
    if callable(member := getattr(module, name))
} | {f"Plan.{name}": getattr(kf.Plan, name) for name in ("from_offsets", "from_keys", "to")}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_runs(name):
    names = {"kf": kf, "np": np}
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), names, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted and not failed


# Shape rules and distributed calls refer to their operator's arguments.
@pytest.mark.parametrize(
    "name", [n for n in PUBLIC if not re.search(r"infer|distributed|Tensor", n)]
)
def test_each_argument_is_described(name):
    described = re.findall(r"^    \**(\w+): ", inspect.getdoc(PUBLIC[name]), re.MULTILINE)
    assert set(inspect.signature(PUBLIC[name]).parameters) <= {"self", *described}
