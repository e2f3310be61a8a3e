"""Elementwise steps of gradients, each rounded the same way on every device and thread count."""

from .._adapters import Array
from .toolkit import DType, Toolkit, opaque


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
