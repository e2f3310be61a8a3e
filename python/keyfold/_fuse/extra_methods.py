"""Methods and keywords that NumPy's arrays lack, but that a fused body may use on them."""

from . import arithmetic, arrangement
from .arithmetic import COMPARISONS, UFUNCS
from .stand_in import Function

_SHORT_NAMES = {
    **{"sub": "subtract", "mul": "multiply", "div": "divide", "floordiv": "floor_divide"},
    **{"pow": "power", "neg": "negative", "abs": "absolute", "clamp": "clip"},
    **{short: name for name, short in COMPARISONS.items()},
}

EXTRA_METHODS: dict[str, Function] = {
    **{name: function for name, function in UFUNCS.items() if name != "equal"},
    **{short: UFUNCS[name] for short, name in _SHORT_NAMES.items()},
    "amin": arithmetic.extreme("min"),
    "amax": arithmetic.extreme("max"),
    "outer": arrangement.outer,
    "unsqueeze": arrangement.expand_dims,
    "to": arithmetic.astype,
    "zeros_like": lambda a, dtype=None: arithmetic.full_like(a, 0, dtype),
    "ones_like": lambda a, dtype=None: arithmetic.full_like(a, 1, dtype),
    "sigmoid": arithmetic.sigmoid,
    "relu": lambda x: UFUNCS["maximum"](x, 0),
    "silu": lambda x: x * arithmetic.sigmoid(x),
    "softplus": lambda x: arithmetic.logaddexp(x, 0),
}
EXTRA_KEYWORDS = {"dim": "axis", "keepdim": "keepdims"}
