"""The derivative rules need no framework: on NumPy and on JAX they give PyTorch's recorded bits."""

import inspect
import re
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import digests
import keyfold as kf
from keyfold import _core
from keyfold._derivatives import RULES, Toolkit, cumulative_rules, nonlinear, toolkit
from keyfold._reductions import REDUCTIONS
from reference import COMPLEXES, FLOATS

ARGUMENTS = {
    name: re.split(r",\s+", names)
    for name, names in re.findall(r'(\w+): Function\s+"""([\w,\s]+)', inspect.getsource(toolkit))
}


def run_operator(name, *arguments):
    if name == "plan_part":
        ids, count, part = arguments
        return getattr(kf.Plan(ids, count, invalid="drop"), part)
    named = dict(zip(ARGUMENTS[name], arguments, strict=False))
    named.pop("planned", None)
    if "mask" in named:
        named["where"] = named.pop("mask")
    if name in ("take", "dot", "locate"):
        return getattr(_core, name)(*arguments)
    return getattr(kf, name)(**named)


class NumpyTools(Toolkit):
    xp = np
    ops = SimpleNamespace(**{name: partial(run_operator, name) for name in ARGUMENTS})
    tile_elements = 4000

    def astype(self, values, dtype):
        return values.astype(dtype)

    def is_complex(self, dtype):
        return np.dtype(dtype).kind == "c"

    def complex(self, real, imaginary):
        return np.stack([real, imaginary], -1).view(np.result_type(real, np.complex64))[..., 0]

    def constant(self, values):
        return values

    def arange(self, length, like):
        return self.xp.arange(length)

    def zeros(self, shape, dtype, like):
        return self.xp.zeros(shape, dtype)


@pytest.fixture(params=["numpy", "jax"])
def tools(request):
    if request.param == "numpy":
        yield NumpyTools()
        return
    jax = pytest.importorskip("jax")

    class JaxTools(NumpyTools):
        xp = jax.numpy
        complex = staticmethod(jax.lax.complex)

        def divide(self, values, divisors):
            return values / jax.numpy.broadcast_to(divisors, values.shape)

        def assign(self, target, index, values):
            return target.at[index].set(values)

    with jax.enable_x64(True):
        yield JaxTools()


class Recorder:
    """Stands in for keyfold, and notes the one call that it gets as a rule would see it."""

    def __getattr__(self, name):
        function = getattr(kf, name)

        def record(*arguments, **options):
            bound = inspect.signature(function).bind(*arguments, **options)
            bound.apply_defaults()
            self.rule = RULES[
                {"unsorted_segment_sum": "unsorted_segment", "cumsum": "cumulative"}.get(name, name)
            ]
            self.call = {"planned": False, "mask": options.get("where"), **bound.arguments}
            if name in ("unsorted_segment_sum", "cumsum"):
                self.call |= {"reduce": "sum", "ids": self.call.get("segment_ids")}
            return function(*arguments, **options)

        return record


def assert_recorded(group, results):
    """A call with `by` has no rule of its own: it is made of other calls."""
    recorded = [line for line in digests.recorded(group) if " by-" not in line]
    assert list(digests.lines(group, results)) == recorded


def recorded_calls(tools, dtype):
    """Yield each call's name, its Recorder, its result and its differentiable arguments' names."""
    for name, function, arrays in digests.differentiable_calls(dtype):
        arrays, recorder = [tools.xp.asarray(array) for array in arrays], Recorder()
        result = function(recorder, *arrays)
        if recorder.call.get("by") is not None:
            continue
        wanted = [
            next(key for key, value in recorder.call.items() if value is array)
            for array in arrays
            if array.dtype == dtype
        ]
        yield name, recorder, result, wanted


def tangent_results(tools, dtype):
    for name, recorder, result, wanted in recorded_calls(tools, dtype):
        shapes = {key: recorder.call[key].shape for key in wanted}
        seeds = {key: tools.xp.asarray(digests.values(at, dtype, 14)) for key, at in shapes.items()}
        call = SimpleNamespace(**recorder.call)
        yield name, np.asarray(recorder.rule.tangent(tools, call, result, seeds))


def gradient_results(tools, dtype):
    for name, recorder, result, wanted in recorded_calls(tools, dtype):
        kept = recorder.rule.keep(SimpleNamespace(**recorder.call), result, set(wanted))
        seed = tools.xp.asarray(digests.values(result.shape, dtype, 13))
        gradients = recorder.rule.backward(tools, SimpleNamespace(**kept), seed, set(wanted))
        for index, key in enumerate(wanted):
            yield f"{name}-{index}", np.asarray(gradients[key])


@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
@pytest.mark.parametrize("dtype", [*FLOATS, *COMPLEXES], ids=str)
def test_gradients_have_the_recorded_bits(tools, dtype):
    assert_recorded(f"gradient-{dtype}", gradient_results(tools, dtype))


@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
@pytest.mark.parametrize("dtype", digests.TANGENT_TYPES, ids=str)
def test_tangents_have_the_recorded_bits(tools, dtype):
    assert_recorded(f"tangent-{dtype}", tangent_results(tools, dtype))


def test_every_reduction_that_needs_a_formula_has_one():
    needing = [rule for rule in REDUCTIONS.values() if rule.needs_formula]
    assert nonlinear.FORMULAS.keys() == {rule.name for rule in needing}
    assert {*cumulative_rules.FORMULAS, "last"} == {rule.name for rule in needing if rule.runs}
