"""PyTorch's layers on nodes, with its names for their arguments."""

import math
from collections.abc import Sequence
from typing import Any

from ..._fuse import arithmetic, arrangement, special
from ..._fuse.graph import graph_of, refuse
from ..._fuse.stand_in import Function
from ..._fuse.sweep import wide
from .reductions import linear


def _widened(name: str, input: Any) -> Any:
    if "float" not in input.kind:
        refuse(f"{name} of {input.kind}", "it takes a float type")
    return input.graph.cast(input, wide(input.kind))


def gelu(input: Any, approximate: str = "none") -> Any:
    x = _widened("gelu", input)
    if approximate == "none":
        gate = special.normal_cdf(x)
    elif approximate == "tanh":
        # This is (1 + tanh(y)) / 2 without its cancellation.
        gate = arithmetic.sigmoid(x * (1 + 0.044715 * (x * x)) * math.sqrt(8 / math.pi))
    else:
        raise ValueError(f'scan: gelu has approximate={approximate!r}; use "none" or "tanh"')
    return (x * gate).astype(input.kind)


def layer_norm(
    input: Any,
    normalized_shape: Any,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Any:
    x, shape = _widened("layer_norm", input), tuple(arrangement.numbers(normalized_shape))
    weight, bias = (each if each is None else x.graph.cast(each, x.kind) for each in (weight, bias))
    given = [x.shape[-len(shape) :], *[each.shape for each in (weight, bias) if each is not None]]
    if not shape or any(each != shape for each in given):
        raise ValueError(
            f"scan: layer_norm in the body has normalized_shape {shape}; it must be the end of the"
            f" input's shape, {x.shape}, and the shape of the weight and the bias"
        )
    axes = tuple(range(-len(shape), 0))
    centered = x - x.mean(axes, keepdims=True)
    variance = (centered * centered).mean(axes, keepdims=True)
    result = centered * (1 / (variance + float(eps)).sqrt())
    result = result if weight is None else result * weight
    return (result if bias is None else result + bias).astype(input.kind)


def _gates(name: str, count: int, input: Any, states: Sequence[Any], *weights: Any) -> list[Any]:
    """Return the input's and the hidden state's parts of a cell's gates, and the states."""
    graph = graph_of(input, *states, *weights)
    x, w_ih, w_hh, *states = (graph.node(each) for each in (input, *weights[:2], *states))
    shapes = [tuple(each.known_lengths()) for each in (x, w_ih, w_hh, *states)]
    batch, features, hidden = shapes[0][:1], shapes[0][-1:], shapes[2][-1:]
    rows = tuple(count * length for length in hidden)
    expected = [batch + features, rows + features, rows + hidden, *[batch + hidden] * len(states)]
    if x.ndim != 2 or shapes != expected:
        raise ValueError(
            f"scan: {name} in the body has an input, weights and states of the shapes {shapes};"
            f" they must be like {expected}"
        )
    return [linear(x, w_ih, weights[2]), linear(states[0], w_hh, weights[3]), *states]


def gru_cell(input: Any, hx: Any, w_ih: Any, w_hh: Any, b_ih: Any = None, b_hh: Any = None) -> Any:
    *parts, h = _gates("gru_cell", 3, input, [hx], w_ih, w_hh, b_ih, b_hh)
    gates: Any = [arrangement.split(each, 3, 1) for each in parts]
    (x_reset, x_keep, x_new), (h_reset, h_keep, h_new) = gates
    new = (x_new + h_new * (h_reset + x_reset).sigmoid()).tanh()
    return (h - new) * (h_keep + x_keep).sigmoid() + new


def lstm_cell(input: Any, hx: Any, w_ih: Any, w_hh: Any, b_ih: Any = None, b_hh: Any = None) -> Any:
    if len(hx) != 2:
        raise ValueError(f"scan: lstm_cell in the body has {len(hx)} states; give it (h, c)")
    from_x, from_h, _, c = _gates("lstm_cell", 4, input, hx, w_ih, w_hh, b_ih, b_hh)
    gates: Any = arrangement.split(from_h + from_x, 4, 1)
    enter, keep, new, leave = gates
    c = keep.sigmoid() * c + enter.sigmoid() * new.tanh()
    return leave.sigmoid() * c.tanh(), c


FUNCTIONS: dict[str, Function] = {
    each.__name__: each for each in (gelu, layer_norm, gru_cell, lstm_cell)
}
