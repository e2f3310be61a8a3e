"""Values with a row for each position, kept as a formula so that they are never stored whole.

An expression travels through a graph as JSON. A `slot` is a place in the list of tensors beside it.
"""

import functools
import json
from typing import Any, NamedTuple


class Gathered(NamedTuple):
    """The slices of a table along `dim` that an index names."""

    table: Any
    dim: int
    index: Any
    invalid: str  # "raise", "wrap", "drop" or "wrap or drop"


class Given(NamedTuple):
    """A tensor that broadcasts to the values, once it has `padding` more axes in front."""

    tensor: Any
    padding: int
    by_position: bool


class Filled(NamedTuple):
    value: float
    dtype: str


class Step(NamedTuple):
    """An elementwise ATen operator on expressions and numbers, or "to" with a type's name."""

    name: str
    operands: tuple[Any, ...]


Expression = Gathered | Given | Filled | Step

_KINDS = {kind.__name__: kind for kind in (Gathered, Given, Filled, Step)}


def leaves(expression: Any) -> list[Any]:
    if isinstance(expression, Step):
        return [leaf for each in expression.operands for leaf in leaves(each)]
    return [expression] if isinstance(expression, Expression) else []


def to_text(expression: Expression, tensors: list[Any]) -> str:
    """Describe the expression, and add the tensors that it reads to the list."""

    def slot(tensor: Any) -> dict[str, int]:
        if tensor not in tensors:
            tensors.append(tensor)
        return {"slot": tensors.index(tensor)}

    def plain(part: Any) -> Any:
        if isinstance(part, Expression):
            return {type(part).__name__: [plain(field) for field in part]}
        return [plain(each) for each in part] if isinstance(part, tuple) else part

    return json.dumps(plain(expression), default=slot)


def from_text(text: str, tensors: list[Any]) -> Expression:
    return _bound(_parsed(text), tensors)


_parsed = functools.lru_cache(maxsize=1024)(json.loads)


def _bound(part: Any, tensors: list[Any]) -> Any:
    if isinstance(part, list):
        return tuple(_bound(each, tensors) for each in part)
    if not isinstance(part, dict):
        return part
    ((kind, fields),) = part.items()
    return tensors[fields] if kind == "slot" else _KINDS[kind](*_bound(fields, tensors))
