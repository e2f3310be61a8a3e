"""scan as a plain loop, and folds that follow the promised order in NumPy."""

import numpy as np

import keyfold as kf
import reference


def each(option, count):
    return list(option) if isinstance(option, list) else [option] * count


@np.errstate(all="ignore")
def loop(
    body, states, inputs, input_axes=0, input_reverse=False, output_axes=0, output_reverse=False
):
    options = zip(each(input_axes, len(inputs)), each(input_reverse, len(inputs)), strict=True)
    sequences = [
        np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
        for x, (axis, reverse) in zip(inputs, options, strict=True)
    ]
    rows = []
    for step in range(len(sequences[0])):
        results = body(*states, *(x[step, ...] for x in sequences))
        results = [np.asarray(r) for r in (results if isinstance(results, tuple) else [results])]
        states = results[: len(states)]
        rows.append(results[len(states) :])
    count = len(rows[0])
    options = zip(each(output_axes, count), each(output_reverse, count), strict=True)
    outputs = [
        np.stack(values[:: -1 if reverse else 1], axis)
        for values, (axis, reverse) in zip(zip(*rows, strict=True), options, strict=True)
    ]
    return tuple(states), tuple(outputs)


def is_traced(*values):
    return not all(isinstance(value, np.ndarray | np.generic) for value in values)


def total(x, axis):
    """x.sum(axis), in the promised order if x is a NumPy array."""
    if is_traced(x):
        return x.sum(axis, dtype=x.dtype)
    axes = sorted(a % x.ndim for a in (axis if isinstance(axis, tuple) else (axis,)))
    terms = np.moveaxis(x, axes, range(len(axes)))
    terms = terms.reshape(int(np.prod(terms.shape[: len(axes)])), *terms.shape[len(axes) :])
    return reference.fold(terms.astype(reference.accumulator(x.dtype))).astype(x.dtype)


def matmul(a, b):
    if is_traced(a, b):
        return a @ b
    wide = reference.accumulator(a.dtype)
    left = (a[None] if a.ndim == 1 else a).astype(wide)[..., None]
    right = (b[:, None] if b.ndim == 1 else b).astype(wide)[..., None, :, :]
    product = total(reference.multiply(*np.broadcast_arrays(left, right)), -2)
    return product.reshape((np.zeros(a.shape) @ np.zeros(b.shape)).shape).astype(a.dtype)


def assert_same_results(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        assert type(got) is tuple
        for a, b in zip(got, wanted, strict=True):
            reference.assert_same(a, b)


def check_fused(body, states, inputs, **options):
    expected = loop(body, states, inputs, **options)
    assert_same_results(kf.scan(kf.fuse(body), states, inputs, **options), expected)
