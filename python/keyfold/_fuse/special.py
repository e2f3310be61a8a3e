"""Special functions, made of the native operations so that every back end gives the same bits."""

from typing import Any

import numpy as np

from .arithmetic import where

# For a >= 0 the normal distribution's tail is exp(-a^2/2) P(u) / (a + c), with u = (a - c)/(a + c).
# Here are c, an a past which the tail is 0, and P from its highest power down. P interpolates the
# true function at the Chebyshev nodes of that range, to within half a unit in the last place.
_TAILS = {
    "float32": (4, 15, [
        -0.000125558386, 0.000188996519, 0.00156688169, -0.00352097282, -0.00752540242,
        0.0604061855, -0.186523307, 0.387136683, -0.607896594, 0.755285139,
    ]),
    "float64": (5, 39, [
        2.224938767716443e-09, 7.630410417873182e-09, -1.0618274174239376e-08,
        -6.667529339227571e-08, 4.375841598285575e-08, 4.3443907263764586e-07,
        -3.374965203524632e-07, -2.7703209441469523e-06, 3.981182741532577e-06,
        1.668170360977268e-05, -4.9762853165030135e-05, -5.937586616736071e-05,
        0.000544899062695852, -0.0007978693748911934, -0.002993376769094473,
        0.020795066797569855, -0.06911863870647982, 0.1650203661705007, -0.3135331566712971,
        0.49530561596997413, -0.6653825028900567, 0.769193049750063,
    ]),
}  # fmt: skip


def bell(x: Any) -> Any:
    return np.exp(x * x * -0.5)


def normal_tail(x: Any, dtype: str) -> Any:
    """Return the probability beyond abs(x), in float32 or float64."""
    center, limit, (series, *coefficients) = _TAILS[dtype]
    a = np.minimum(abs(x), limit)
    divisor = a + center
    u = (a - center) / divisor
    for coefficient in coefficients:
        series = series * u + coefficient
    return bell(a) * (series / divisor)


def normal_cdf(x: Any) -> Any:
    """Take a Value of float32 or float64."""
    tail = normal_tail(x, x.kind)
    return x.graph.explain(where(x < 0, tail, 1 - tail), "normal_cdf", x)
