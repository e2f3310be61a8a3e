"""The extension module's functions, for calls while JAX is tracing.

One that meets no tracer still goes to the extension. Importing this attaches the rules for
derivatives and vmap.
"""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import jax.numpy as jnp
import numpy as np

from .. import _core, infer
from .._adapters import Array
from .._derivatives.by_key import cumulative_by
from .._derivatives.segments import UNLIMITED
from .._plan import Plan, product_of, sampled_rows
from .._signatures import INDICES, SIGNATURES, VALUES, operator_of
from . import _gradients, _traced_plans, _vmap
from ._arguments import (
    as_array,
    as_option,
    as_updates,
    is_traced,
    refuse_traced,
    refuse_unknown_size,
)
from ._exact import unwrapped, wrapped
from ._handlers import call, is_array
from ._narrowing import held, warn_of_rounding
from ._plans import flatten, is_traced_plan
from ._scan import scan
from ._tools import TOOLS, usual_promotion

__all__ = ["_gradients", "_traced_plans", "_vmap", "scan"]

_OPTIONAL = ("weights", "decay", "initial", "rows", "b_rows", "segments", "by", "mask")


def __getattr__(where: str) -> Callable[..., Array]:
    if where.startswith("_"):
        raise AttributeError(where)
    return functools.partial(_run, where)


def _run(where: str, *arguments: Any) -> Array:
    if not (is_traced(arguments) or any(map(is_traced_plan, arguments))):
        return getattr(_core, where)(*arguments)
    operator, implied = operator_of(where)
    given = dict(zip(SIGNATURES.get(where) or SIGNATURES[operator], arguments, strict=True))
    if given.pop("out", None) is not None:
        raise TypeError(f"{where}: out cannot change while JAX is tracing; use the result instead")
    for name, value in given.items():
        given[name] = _converted(where, name, value, given)
    by_name = {_public_name(where, name): each for name, each in given.items()}
    dtype = getattr(infer, where)(**by_name).dtype
    if dtype.kind in "fc" and held(dtype) != dtype:
        warn_of_rounding(dtype, stacklevel=4)
    for name in given.keys() - {*VALUES, *INDICES}:
        given[name] = as_option(where, name, given[name])
    if (by := given.pop("by", None)) is not None:
        return _by_key(where, by, given | implied)
    if isinstance(given.get("ids", given.get("a_rows")), Plan):
        given |= _without_plan(where, given)
    return call(operator, **given | implied | _sizes(where, given))


@usual_promotion()
def _by_key(where: str, by: Array | Plan, given: dict[str, Any]) -> Array:
    if isinstance(by, Plan):
        (keys, _), count = flatten(by)
    else:
        checked = call("to_keys", by, 0, UNLIMITED, False, "raise only", None, where, "by")
        keys, count = _ranks(checked, None), by.size
    arrays = {name: jnp.asarray(each) for name, each in given.items() if is_array(each)}
    arguments = {name: wrapped(each) for name, each in (given | arrays).items()}
    return unwrapped(cumulative_by(TOOLS, SimpleNamespace(**arguments), keys, count))


def _public_name(where: str, name: str) -> str:
    if name == "mask":
        return "where"
    return "segment_ids" if name == "ids" and where.startswith("unsorted") else name


def _converted(where: str, name: str, value: Any, given: dict[str, Any]) -> Any:
    if name not in (*VALUES, *INDICES):
        refuse_traced(where, name, value)
        return value
    if (value is None and name in _OPTIONAL) or (isinstance(value, Plan) and name in INDICES):
        return value
    if name == "updates":
        return as_updates(value, given["data"].dtype, where)
    holds_indices = name in INDICES or (name == "x" and where.endswith("bincount"))
    return as_array(value, where, _public_name(where, name), holds_indices)


def _without_plan(where: str, given: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments that stand for a Plan. Its keys need no check, but rows do."""
    ids, name = ("a_rows", "b_rows") if "a_rows" in given else ("ids", "rows")
    plan, rows, invalid = given[ids], given.get(name), given.get("invalid")
    (keys, own_rows), _ = flatten(plan)
    if name in given and (sampled_rows if ids == "a_rows" else product_of)(plan, rows):
        rows, invalid = own_rows, "drop negative"
    if rows is not None and invalid != "drop":
        length = given["b"].shape[0] if ids == "a_rows" else given["x"].shape[given["axis"]]
        keys = call("to_keys", rows, 0, length, False, invalid, keys, where, name)
    found = {ids: keys, name: rows, "num_segments": plan.num_segments, "invalid": "drop"}
    return {name: each for name, each in found.items() if name in given}


def _sizes(where: str, given: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments that fix the result's size, where the call leaves that to the data."""
    if where == "bincount" and not is_traced(given["x"]):
        return {"minlength": max(given["minlength"], _span(given["x"]))}
    if where == "bincount" and given["minlength"] == 0 and given["x"].size:
        refuse_unknown_size(where, "minlength, which then is the number of bins")
    if "num_segments" not in given:
        return {}
    ids, count = given["ids"], given["num_segments"]
    if count is None and not is_traced(ids) and not where.startswith("unsorted"):
        count = _span(ids)
    if where == "segment_softmax" and (count is None or count > jnp.iinfo(held("int64")).max):
        return {"ids": _ranks(jnp.asarray(ids), count), "num_segments": ids.size}
    if count is None:
        refuse_unknown_size(where, "num_segments")
    return {"num_segments": count}


@usual_promotion()
def _ranks(ids: Array, count: int | None) -> Array:
    """A softmax has no row for a segment, so a good id's rank among the ids serves as well."""
    ids = ids if ids.dtype.itemsize >= 4 else ids.astype("int32")
    is_bad = ids < 0
    if count is not None and count <= jnp.iinfo(ids.dtype).max:
        is_bad |= ids >= np.array(count, ids.dtype)
    return jnp.where(is_bad, ids, jnp.searchsorted(jnp.sort(ids, axis=None), ids).astype(ids.dtype))


def _span(ids: Array) -> int:
    return max(int(np.asarray(ids).max()) + 1, 0) if ids.size else 0
