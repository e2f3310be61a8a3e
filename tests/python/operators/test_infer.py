import inspect
import pickle

import ml_dtypes
import numpy as np
import pytest

import keyfold as kf
from keyfold import Spec, infer


def f32(*shape):
    return Spec(shape, "float32")


def i64(*shape):
    return Spec(shape, "int64")


def test_spec_is_a_value():
    spec = Spec([np.int32(2), -1, None], np.float32)
    assert (spec.shape, spec.dtype) == ((2, None, None), np.dtype("float32"))
    assert {spec} == {f32(2, None, -1), pickle.loads(pickle.dumps(spec)), eval(repr(spec))}
    assert Spec(None, ml_dtypes.bfloat16) == Spec(None, "bfloat16") != Spec((), "bfloat16")
    with pytest.raises(AttributeError):
        spec.shape = ()


@pytest.mark.parametrize(
    ("shape", "dtype", "error"),
    [
        ((-2,), "int8", ValueError),
        ((1,) * 33, "int8", ValueError),
        ((1.5,), "int8", TypeError),
        (3, "int8", TypeError),
        ((3,), None, TypeError),
        ((3,), "U3", TypeError),
    ],
)
def test_spec_refuses(shape, dtype, error):
    with pytest.raises(error, match="Spec: "):
        Spec(shape, dtype)


@pytest.mark.parametrize("name", infer.__all__)
def test_rules_take_their_operators_arguments(name):
    def parameters(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    assert parameters(getattr(infer, name)) == parameters(getattr(kf, name))


@pytest.mark.parametrize("kind", ["sum", "prod", "min", "max"])
def test_unsorted_segment_rules(kind):
    rule = getattr(infer, f"unsorted_segment_{kind}")
    assert rule(f32(4, 3), i64(4), 7) == f32(7, 3)
    assert rule(f32(None, 6, None), i64(None, 6), 3) == f32(3, None)
    assert rule(f32(4, 3), Spec((4,), "int16"), None) == rule(f32(4, 3), i64(4), -1) == f32(None, 3)
    assert rule(f32(4, 3), i64(), 0) == f32(0, 4, 3)
    assert rule(Spec(None, "int8"), i64(4), 2) == Spec(None, "int8")
    assert rule(f32(4), Spec(None, "int64"), 2).shape is None
    for x, ids, count in [(f32(4, None), i64(5), 2), (f32(4), i64(4, 1), 2), (f32(4), i64(4), -2)]:
        with pytest.raises(ValueError, match=f"unsorted_segment_{kind}: "):
            rule(x, ids, count)
    with pytest.raises(TypeError, match="segment_ids is float32"):
        rule(f32(4), f32(4), 2)


def test_what_one_argument_tells_of_another():
    weighted = infer.segment_reduce(f32(9, None, 8), i64(None), rows=i64(5), weights=f32(5, 2))
    assert weighted == f32(None, 2, 8)
    assert infer.segment_reduce(f32(4, None), i64(4), out=f32(6, 3)) == f32(6, 3)
    assert infer.segment_reduce(f32(4, 3), i64(4), 6, "argmax", sparse=True) == i64(None, 3)
    assert infer.segment_softmax(f32(None, 3), i64(4)) == f32(4, 3)
    assert infer.scatter_nd(f32(5, None), i64(2, 1), f32(2, 7)) == f32(5, 7)
    assert infer.gather_nd(f32(5, 6), i64(2, None)).shape is None
    assert infer.int_bincount(Spec(None, "int32"), -2, 5) == Spec((7,), "int32")


def test_arrays_lists_and_plans_stand_for_their_specs():
    import torch

    plan = kf.Plan([0, 2, 2], 5)
    assert infer.segment_reduce(torch.ones(3, 2, device="meta"), plan) == f32(5, 2)
    assert infer.segment_var(np.ones(0, "int8"), [], 2) == Spec((2,), "float64")
    with pytest.raises(ValueError, match="num_segments is 4 but the Plan has 5"):
        infer.segment_reduce(f32(3), plan, 4)
    with pytest.raises(TypeError, match="segment_reduce: x is of type NoneType"):
        infer.segment_reduce(None, plan)


def assert_describes(spec, array):
    assert spec.dtype == array.dtype
    if spec.shape is not None:
        assert all(a in (None, b) for a, b in zip(spec.shape, array.shape, strict=True))


class Calls:
    """Random valid calls of each operator, as keyword arguments."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def shape(self, least=0, most=2, shortest=0):
        return tuple(self.rng.integers(shortest, 4, self.rng.integers(least, most + 1)).tolist())

    def axis(self, position, rank):
        return self.pick(position, position - rank) if position < rank else position

    def values(self, shape):
        return np.ones(shape, self.pick("bool", "uint8", "int32", "float16", "float32", "float64"))

    def indices(self, shape, limit=1):
        return self.rng.integers(limit, size=shape).astype(self.pick("int64", "int32", "uint8"))

    def segment_softmax(self):
        outer, covered, inner = self.shape(), self.shape(1), self.shape()
        x = self.values(outer + covered + inner)
        call = {"x": x, "ids": self.indices(covered, 3), "num_segments": self.pick(None, 3, 5)}
        return {**call, "axis": self.axis(len(outer), x.ndim)}

    segment_var = segment_std = segment_softmax

    def segment_reduce(self):
        call = self.segment_softmax()
        call["reduce"] = self.pick("sum", "sum", "mean", "prod", "max", "argmin", "logsumexp")
        axis, ids = call["axis"] % call["x"].ndim, call["ids"]
        inner = call["x"].shape[axis + ids.ndim :]
        if self.pick(False, True):
            call["x"] = self.values((*call["x"].shape[:axis], 2, *inner))
            call.update(rows=self.indices(ids.shape, 2), axis=axis)
        if call["reduce"] in ("sum", "mean") and self.pick(False, True):
            heads = tuple(self.pick(1, length, length) for length in inner[: self.pick(0, 1, 2)])
            call.update(weights=self.values(ids.shape + heads), dtype="f8")
        return call

    def sampled_dot(self):
        a, a_rows = self.values((3, *self.shape(1))), self.indices(self.shape(), 3)
        return {"a": a, "b": a[:2], "a_rows": a_rows, "b_rows": self.indices(a_rows.shape, 2)}

    def unsorted_segment_sum(self):
        ids = self.indices(self.shape(), 3)
        return {"x": self.values(ids.shape + self.shape()), "segment_ids": ids, "num_segments": 4}

    unsorted_segment_prod = unsorted_segment_min = unsorted_segment_max = unsorted_segment_sum

    def gather_nd(self):
        batch, addressed = self.shape(0, 1), self.shape(1, 2, shortest=1)
        indices = self.indices((*batch, *self.shape(), len(addressed)))
        data = self.values(batch + addressed + self.shape())
        return {"data": data, "indices": indices, "batch_dims": len(batch)}

    def scatter_nd(self):
        addressed, block, tuples = self.shape(0, 2, shortest=1), self.shape(), self.shape()
        data = self.values(addressed + block or (2,))
        updates = np.ones(tuples + data.shape[len(addressed) :], data.dtype)
        indices = self.indices((*tuples, len(addressed)))
        return {"data": data, "indices": indices, "updates": updates, "reduce": "max"}

    def gather_elements(self):
        data = self.values(self.shape(1, 3, shortest=1))
        axis = int(self.rng.integers(data.ndim))
        shape = [self.pick(length, length - 1) for length in data.shape]
        shape[axis] = self.pick(0, 2, 5)
        return {"data": data, "indices": self.indices(shape), "axis": self.axis(axis, data.ndim)}

    def scatter_elements(self):
        call = self.gather_elements()
        return {**call, "updates": np.ones(call["indices"].shape, call["data"].dtype)}

    def int_bincount(self):
        return {"x": self.indices(self.shape(), 9), "low": -1, "high": self.pick(-1, 4)}

    def bincount(self):
        x = self.indices(self.shape(1, 3), 6)
        axis = self.pick(None, 0) if x.ndim == 1 else self.pick(0, 1, -1)
        weights = self.pick(None, self.values(x.shape))
        return {"x": x, "weights": weights, "minlength": self.pick(0, 3, 9), "axis": axis}

    def cumsum(self):
        x = self.values(self.shape(1, 3))
        axis = int(self.rng.integers(-x.ndim, x.ndim))
        call = {"x": x, "axis": axis, "segments": self.pick(None, self.indices(x.shape[axis], 2))}
        if x.dtype.kind == "f" and self.pick(False, True):
            shape = [self.pick(1, length) for length in x.shape[self.pick(0, 1) :]]
            call["decay"] = self.pick(0.5, np.ones(shape, x.dtype))
        if self.pick(False, True):
            others = np.delete(x.shape, axis)[self.pick(0, 1) :]
            call["initial"] = np.ones([self.pick(1, length) for length in others], x.dtype)
        return call

    def cumulative(self):
        call = self.cumsum()
        return call if "decay" in call else {**call, "reduce": self.pick("max", "logsumexp")}

    def hidden(self, name, value, chance):
        if name == "num_segments" and self.rng.random() < chance:
            return None
        if not isinstance(value, np.ndarray):
            return value
        shape = [None if self.rng.random() < chance else length for length in value.shape]
        return Spec(None if self.rng.random() < chance / 3 else shape, value.dtype)


@pytest.mark.parametrize("name", [name for name in infer.__all__ if name != "scan"])
def test_rules_agree_with_real_calls_whatever_is_hidden(name):
    calls = Calls(seed=len(name))
    operator, rule = getattr(kf, name), getattr(infer, name)
    for _ in range(150):
        call = getattr(calls, name)()
        real = operator(**call)
        if "out" in inspect.signature(operator).parameters and calls.pick(False, False, True):
            call["out"] = real
        for chance in (0, 0.3, 0.3, 0.7, 1):
            spec = rule(**{key: calls.hidden(key, value, chance) for key, value in call.items()})
            assert_describes(spec, real)
            if chance == 0:
                depends_on_data = name == "bincount" or call.get("num_segments", 0) is None
                assert spec.shape.count(None) <= depends_on_data


def test_scan_rule_agrees_with_real_calls_whatever_is_hidden():
    def body(state, x):
        return state + x, x > state

    calls = Calls(seed=0)
    for _ in range(100):
        shape, steps = calls.shape(), calls.pick(0, 1, 3)
        axis, output_axis = calls.rng.integers(len(shape) + 1, size=2).tolist()
        state, x = np.ones(shape), np.ones((*shape[:axis], steps, *shape[axis:]))
        options = {"input_axes": calls.axis(axis, x.ndim), "output_axes": output_axis}
        real = sum(kf.scan(body, (state,), (x,), **options), ())
        for chance in (0, 0.3, 0.7):
            hidden = [(calls.hidden("array", array, chance),) for array in (state, x)]
            for spec, array in zip(
                sum(infer.scan(body, *hidden, **options), ()), real, strict=True
            ):
                assert_describes(spec, array)
                assert chance > 0 or spec.shape == array.shape
