"""Elementwise steps of gradients, each rounded the same way on every device and thread count."""

from .._adapters import Array
from .toolkit import DType, Function, Tangents, Toolkit, opaque


def accumulator(tools: Toolkit, *dtypes: DType) -> DType:
    widest = tools.xp.float32
    for dtype in dtypes:
        widest = tools.xp.promote_types(widest, dtype)
    return widest


def cast(tools: Toolkit, values: Array, dtype: DType) -> Array:
    """Convert a gradient to its input's type. A real input takes the real part."""
    narrows = tools.is_complex(values.dtype) and not tools.is_complex(dtype)
    return tools.astype(tools.xp.real(values) if narrows else values, dtype)


def conjugate(tools: Toolkit, values: Array) -> Array:
    return tools.xp.conj(values) if tools.is_complex(values.dtype) else values


def times(tools: Toolkit, a: Array, b: Array) -> Array:
    """Multiply. A framework's complex product may round differently inside and outside vectors."""
    if not tools.is_complex(a.dtype):
        return a * b
    real, imag = tools.xp.real, tools.xp.imag
    return tools.complex(
        real(a) * real(b) - imag(a) * imag(b), real(a) * imag(b) + imag(a) * real(b)
    )


def plus(tools: Toolkit, temporary: Array, other: Array) -> Array:
    """Add. The temporary may be overwritten."""
    if not tools.may_overwrite():
        return temporary + other
    temporary += other
    return temporary


def scaled(tools: Toolkit, temporary: Array, factor: Array) -> Array:
    """Multiply real values. The temporary may be overwritten."""
    if not tools.may_overwrite():
        return temporary * factor
    temporary *= factor
    return temporary


def quotient(tools: Toolkit, values: Array, divisors: Array, undefined: Array) -> Array:
    """Divide real values, but give 0 where that is `undefined`."""
    return tools.zero_where(undefined, tools.divide(values, tools.xp.where(undefined, 1, divisors)))


def multilinear(
    tools: Toolkit, apply: Function, factors: dict[str, Array], tangents: Tangents, result: Array
) -> Array:
    """Return the tangent of apply(dtype, **factors), which is linear in each factor.

    `apply` gives a result of that type. Two terms are added before they are rounded.
    """
    dtype = result.dtype
    if len(tangents) > 1:
        dtype = accumulator(tools, dtype, *(each.dtype for each in tangents.values()))
    first, *rest = (apply(dtype, **{**factors, name: each}) for name, each in tangents.items())
    return tools.astype(sum(rest, first), result.dtype)


def is_number(tools: Toolkit, values: Array) -> Array:
    """Tell which values are not NaN."""
    if tools.is_complex(values.dtype):
        return is_number(tools, tools.xp.real(values)) & is_number(tools, tools.xp.imag(values))
    values = tools.astype(tools.constant(values), accumulator(tools, values.dtype))
    return values == values


def in_range(tools: Toolkit, ids: Array, limit: int) -> Array:
    ids = tools.astype(ids, tools.xp.int64)
    return (ids >= 0) & (ids < limit)


@opaque
def share(tools: Toolkit, values: Array, counts: Array) -> Array:
    """Divide by counts that broadcast. A count of 0 acts as 1, since nothing takes that share."""
    real = tools.xp.real(values)
    divisors = tools.astype(tools.xp.clip(counts, 1, None), real.dtype)
    shares = tools.divide(real, divisors)
    if tools.is_complex(values.dtype):
        shares = tools.complex(shares, tools.divide(tools.xp.imag(values), divisors))
    return tools.contiguous(shares)
