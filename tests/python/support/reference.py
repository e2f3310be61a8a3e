"""The promised results, written plainly in NumPy and sharing nothing with the library."""

import ml_dtypes
import numpy as np

BLOCK = 256
bfloat16 = np.dtype(ml_dtypes.bfloat16)
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOATS = [np.dtype("float16"), bfloat16, np.dtype("float32"), np.dtype("float64")]
COMPLEXES = [np.dtype("complex64"), np.dtype("complex128")]
REALS = [np.dtype(bool), *INTEGERS, *FLOATS]
DTYPES = [*REALS, *COMPLEXES]


def accumulator(dtype):
    return np.dtype("float32") if dtype in (np.float16, bfloat16) else np.dtype(dtype)


def multiply(a, b):
    if not np.iscomplexobj(a):
        return a * b
    product = np.empty(np.broadcast(a, b).shape, a.dtype)
    product.real = a.real * b.real - a.imag * b.imag
    product.imag = a.real * b.imag + a.imag * b.real
    return product


def loop(values, start, product=False):
    start = np.broadcast_to(np.asarray(start, values.dtype), values.shape[1:])
    if product and np.iscomplexobj(values):
        for value in values:
            start = multiply(start, value)
        return start
    steps = np.concatenate([start[None], values])
    return (np.multiply if product else np.add).accumulate(steps, dtype=values.dtype)[-1]


def fold(values, start=None, product=False):
    identity = int(product)
    start = identity if start is None else start
    if len(values) <= BLOCK:
        return loop(values, start, product)
    blocks = [
        loop(values[first : first + BLOCK], identity if first else start, product)
        for first in range(0, len(values), BLOCK)
    ]
    return fold(np.stack(blocks), identity, product)


def extreme(values, largest):
    result = values.max(axis=0) if largest else values.min(axis=0)
    if values.dtype.kind != "f":
        return result
    preferred = ((values == 0) & (np.signbit(values) != largest)).any(axis=0)
    zero = np.where(preferred == largest, 0.0, -0.0).astype(values.dtype)
    return np.where(result == 0, zero, result)


def divide(total, divisor):
    if not np.iscomplexobj(total):
        return total / total.dtype.type(divisor)
    quotient = np.empty_like(total)
    quotient.real, quotient.imag = divide(total.real, divisor), divide(total.imag, divisor)
    return quotient


def reduce_rows(values, reduce):
    if reduce in ("min", "max"):
        return extreme(values, reduce == "max")
    total = fold(values, product=reduce == "prod")
    return divide(total, len(values)) if reduce == "mean" else total


def members(ids, num_segments):
    """Each segment that occurs, with its positions in input order."""
    ids = np.asarray(ids).ravel().astype(np.int64)
    order = np.argsort(ids, kind="stable")
    keys, starts = np.unique(ids[order], return_index=True)
    for key, positions in zip(keys, np.split(order, starts[1:]), strict=False):
        if 0 <= key < num_segments:
            yield key, positions


@np.errstate(all="ignore")
def segment_reduce(x, ids, num_segments, reduce="sum", *, axis=0, rows=None, weights=None):
    ids = np.asarray(ids)
    axis = axis % x.ndim if x.ndim else 0
    if rows is not None:
        x = np.take(x, rows, axis)
    before, after = x.shape[:axis], x.shape[axis + ids.ndim :]
    x = np.moveaxis(x.reshape(*before, ids.size, *after), axis, 0)
    dtype = x.dtype
    if reduce == "mean" and dtype.kind in "biu":
        dtype = np.dtype("float64")
    elif reduce == "sum" and dtype.kind == "b":
        dtype = np.dtype("int64")
    x = x.astype(accumulator(dtype))
    if weights is not None:
        heads = weights.shape[ids.ndim :]
        shape = (ids.size, *[1] * axis, *heads, *[1] * (len(after) - len(heads)))
        x = multiply(weights.astype(x.dtype).reshape(shape), x)

    finds = {"argmin": np.argmin, "argmax": np.argmax}
    fill = -1 if reduce in finds else int(reduce == "prod")
    result = np.full((num_segments, *x.shape[1:]), fill, np.int64 if reduce in finds else x.dtype)
    for key, positions in members(ids, num_segments):
        if reduce in finds:
            result[key] = positions[finds[reduce](x[positions], axis=0)]
        else:
            result[key] = reduce_rows(x[positions], reduce)
    return np.moveaxis(result if reduce in finds else result.astype(dtype), 0, axis)


@np.errstate(all="ignore")
def scatter_rows(data, keys, updates, reduce):
    """Scatter updates[i] onto data[keys[i]]; a key out of range is dropped."""
    result = data.astype(accumulator(data.dtype))
    updates = updates.astype(result.dtype)
    for key, positions in members(keys, len(data)):
        if reduce == "none":
            result[key] = updates[positions[-1]]
        elif reduce in ("min", "max"):
            both = np.concatenate([result[key : key + 1], updates[positions]])
            result[key] = extreme(both, reduce == "max")
        else:
            result[key] = fold(updates[positions], result[key], reduce == "mul")
    return result.astype(data.dtype)


def dot(a, a_ids, b, b_ids, dtype):
    """Element e goes to lane e mod 32, and the lanes are added by halving."""
    kept = (a_ids >= 0) & (a_ids < a.shape[1]) & (b_ids >= 0) & (b_ids < b.shape[1])
    terms = multiply(a[:, a_ids * kept].astype(dtype), b[:, b_ids * kept].astype(dtype))
    terms = terms.transpose(0, 3, 1, 2).reshape(-1, len(a_ids), a.shape[2])
    lanes = np.zeros((32, *terms.shape[1:]), dtype)
    for element, term in enumerate(terms):
        lanes[element % 32] += term
    for half in (16, 8, 4, 2, 1):
        lanes[:half] += lanes[half : 2 * half]
    return np.where(kept[:, None], lanes[0], 0)


def random_values(rng, shape, dtype, special=False):
    """Values whose sum depends on its order, and whose product stays finite for a while."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.7)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.asarray(rng.integers(limits.min, limits.max, shape, dtype, endpoint=True))
    values = np.asarray(np.exp(rng.normal(0, 0.1, shape)) * rng.choice([-1, 1], shape))
    if dtype.kind == "c":
        return np.asarray(values * np.exp(1j * rng.normal(size=shape))).astype(dtype)
    if special:
        tiny = float(ml_dtypes.finfo(dtype).smallest_subnormal)
        rare = rng.choice([0.0, -0.0, 0.0, -0.0, tiny, np.inf, -np.inf, np.nan], shape)
        values = np.where(rng.random(shape) < 0.2, rare, values)
    return values.astype(dtype)


def canonical_bits(array):
    """The array's bytes in row-major order, with one payload for every NaN."""
    array = np.array(array, order="C", ndmin=1)
    if array.dtype.kind == "c":
        array = array.view(array.real.dtype)
    if array.dtype in FLOATS:
        with np.errstate(invalid="ignore"):
            array[array != array] = np.nan
    return array.view(f"u{array.dtype.itemsize}")


def assert_same(actual, expected):
    """Equal type, shape and bits; NaNs are equal whatever their payload."""
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(canonical_bits(actual), canonical_bits(expected))
