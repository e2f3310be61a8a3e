"""The stand-in for a JAX array. Its methods are NumPy's, and JAX itself says what types result."""

import functools
import operator as operators
from collections.abc import Sequence
from typing import Any

import jax
import jax.experimental
import jax.numpy as jnp
import numpy as np

from .._fuse import value as numpy_rules
from .._fuse.arithmetic import COMPARISONS
from .._fuse.graph import PYTHON_NUMBERS, Node, graph_of, refuse, type_name
from .._fuse.stand_in import OPERATORS, Function, StandIn, recast
from .._fuse.value import Value

_Type = tuple[str, bool] | type
"""An array's type and whether it is weak, or the class of a Python number."""

_enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64

_WIDE = ("int64", "uint64", "float64", "complex128")


def _type_of(value: Any) -> _Type:
    if type(value) in (*PYTHON_NUMBERS, bool):
        return type(value)
    if isinstance(value, Node):
        return value.kind, getattr(value, "is_weak", False)
    return type_name(np.result_type(value.dtype)), getattr(value, "weak_type", False)


@functools.cache
def _ask_jax(function: Function, types: tuple[_Type, ...], *settings: Any) -> tuple[str, bool]:
    def apply(*arrays: Any) -> Any:
        rest = iter(arrays)
        return function(*[each(1) if isinstance(each, type) else next(rest) for each in types])

    arrays = [each for each in types if not isinstance(each, type)]
    specs = [jax.ShapeDtypeStruct((1,), kind, weak_type=is_weak) for kind, is_weak in arrays]
    with _enable_x64(settings[0]):
        result = jax.eval_shape(apply, *specs)
    return type_name(result.dtype), result.weak_type


def _result_type(function: Function, values: Sequence[Any]) -> tuple[str, bool]:
    values = [np.array(each) if isinstance(each, list | tuple) else each for each in values]
    # A state that began as a Python number has 64 bits, and has to keep them.
    is_wide = any(isinstance(each, JaxValue) and each.kind in _WIDE for each in values)
    settings = is_wide or jax.config.jax_enable_x64, jax.config.jax_numpy_dtype_promotion
    return _ask_jax(function, tuple(map(_type_of, values)), *settings)


def _common(*values: Any) -> Any:
    return functools.reduce(lambda a, b: jnp.where(True, a, b), values)


def _is_one_integer(value: Any) -> bool:
    return getattr(value, "ndim", None) == 0 and "int" in str(value.dtype)


def _power_of_one_integer(base: Any, exponent: Any) -> Any:
    """Outside `jit`, JAX reads such an exponent as a Python number."""
    return jnp.power(base, 1)


def _promoted(function: Function, values: Sequence[Any]) -> tuple[list[Any], bool]:
    """Return the values in the type of that function's result, and whether that is weak."""
    graph = graph_of(*values)
    kind, is_weak = _result_type(function, values)
    # JAX wraps a Python integer.
    wrapped = [graph.node(v) if type(v) is int and "int" in kind else v for v in values]
    return [graph.cast(value, kind) for value in wrapped], is_weak


def _folding(name: str) -> Function:
    def call(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
        kind, is_weak = _result_type(getattr(jnp, name), [a])
        result = getattr(Value.of(a), name)(axis, _held(dtype or kind, a), keepdims=keepdims)
        return JaxValue.typed(result, is_weak and dtype is None)

    return call


def _held(dtype: Any, beside: Node) -> str:
    """Return the type that JAX gives for this one."""
    return type_name(dtype if beside.kind in _WIDE else jax.dtypes.canonicalize_dtype(dtype))


def _clip(a: Any, min: Any = None, max: Any = None, *, a_min: Any = None, a_max: Any = None) -> Any:
    bounds = {"min": a_min if min is None else min, "max": a_max if max is None else max}
    bounds = {name: bound for name, bound in bounds.items() if bound is not None}
    (x, *limits), is_weak = _promoted(_common, [a, *bounds.values()])
    return JaxValue.typed(x.clip(**dict(zip(bounds, limits, strict=True))), is_weak)


def _dot(a: Any, b: Any) -> Any:
    (left, right), is_weak = _promoted(jnp.dot, [a, b])
    return JaxValue.typed(left.dot(right), is_weak)


def _astype(x: Any, dtype: Any, *, copy: bool = True) -> Any:
    return JaxValue.of(Value.of(x).astype(_held(dtype, x)))


_METHODS: dict[str, Function] = {
    **{"sum": _folding("sum"), "mean": _folding("mean")},
    **{"clip": _clip, "dot": _dot, "astype": _astype},
}


class JaxValue(StandIn):
    __slots__ = ("is_weak",)
    is_weak: bool

    @classmethod
    def context(cls, arrays: Sequence[Any]) -> type:
        return next(type(each) for each in arrays if isinstance(each, jax.Array))

    def array_class(self) -> Any:
        return self.graph.context  # jax.Array itself has few of its arrays' attributes.

    @classmethod
    def typed(cls, node: Node, is_weak: bool) -> "JaxValue":
        value = cls.of(node)
        value.is_weak = is_weak
        return value

    @classmethod
    def operate(cls, operator: str, *operands: Any) -> Any:
        if operator in ("divmod", "lshift", "rshift"):
            refuse(OPERATORS[operator])
        is_test = operator in COMPARISONS.values()
        function = _common if is_test else getattr(operators, f"__{operator}__")
        if operator == "pow" and _is_one_integer(operands[1]):
            function = _power_of_one_integer
        nodes, is_weak = _promoted(function, operands)
        if operator == "pow" and type(operands[1]) in (int, float):
            nodes[1] = operands[1]
        return cls.typed(Value.operate(operator, *nodes), is_weak and not is_test)

    @classmethod
    def method(cls, name: str) -> Function | None:
        if name in _METHODS:
            return functools.partial(numpy_rules.checked_call, f".{name}", _METHODS[name])
        as_numpy = Value.method(name)
        return as_numpy and (lambda a, *args, **kwargs: a._like(as_numpy(a, *args, **kwargs)))

    def _like(self, node: Node) -> "JaxValue":
        return self.typed(node, node.kind == self.kind and getattr(self, "is_weak", False))

    def __getitem__(self, key: Any) -> Any:
        return self._like(super().__getitem__(key))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if operator := numpy_rules.operator_behind(ufunc, method, inputs, kwargs):
            return self.operate(operator, *inputs)
        return numpy_rules.call_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        name = function.__name__
        if name in ("sum", "mean", "clip") and args and args[0] is self:
            return getattr(self, name)(*args[1:], **kwargs)
        result = numpy_rules.call_function(function, args, kwargs)
        return recast(JaxValue, result) if name in numpy_rules.CALLS_A_METHOD else result

    @property
    def dtype(self) -> Any:
        return jnp.dtype(self.kind)
