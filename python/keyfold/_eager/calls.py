"""The extension module's functions, with a gradient.

The extension runs first, on the arguments as they came. So it makes all the checks.
"""

import functools
import operator
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from .. import _core
from .._adapters import Array, Grouping
from .._derivatives.by_key import cumulative_by
from .._derivatives.segments import UNLIMITED
from .._plan import Plan, strict
from .._signatures import INDICES, SIGNATURES, VALUES, operator_of
from . import loops
from .framework import Framework
from .operand import Operand
from .tools import TOOLS, recorded

_OPTIONS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("num_segments", "axis", "batch_dims"), operator.index),
    **{"exclusive": bool, "reverse": bool, "skipna": bool, "correction": float},
}


class Calls:
    def __init__(self, framework: Framework) -> None:
        self._framework = framework
        self.scan = functools.partial(framework.run_unseen, loops.scan, framework)

    def __getattr__(self, where: str) -> Callable[..., Array]:
        return functools.partial(self._run, where)

    def _run(self, where: str, *arguments: Any) -> Array:
        framework = self._framework
        rule, implied = operator_of(where)
        given = dict(zip(SIGNATURES.get(where) or SIGNATURES[rule], arguments, strict=True))
        out = given.get("out")
        computed = getattr(_core, where)(*[None if n == "out" else given[n] for n in given])
        like = next(each for each in arguments if isinstance(each, framework.tensor_class))
        result = Operand(framework, framework.own(computed, like))
        call = {name: self._plain(name, each, result) for name, each in given.items()}
        call |= {"planned": False, "out": None, **implied, **self._plan_arguments(given)}
        if out is None:
            return self._recorded(where, rule, call, result, given.get("by"))
        self._check_out(where, out, result)
        for name in call.keys() & (*VALUES, *INDICES):  # They may overlap `out`.
            if isinstance(given[name], framework.tensor_class):
                call[name] = result.holding(framework.copied(given[name]))
        framework.overwrite(out, self._recorded(where, rule, call, result, given.get("by")), where)
        return out

    def _recorded(
        self, where: str, rule: str, call: dict[str, Any], result: Operand, by: Any
    ) -> Array:
        if by is None:
            return recorded(where, rule, call, result).tensor
        keys, count = call["by"], UNLIMITED
        if isinstance(by, Plan):
            native = by._grouping.native
            keys, count = self._part(by._grouping, native, "keys", native), by.num_segments
        return cumulative_by(TOOLS, SimpleNamespace(**call), keys, count).tensor

    def _plain(self, name: str, value: Any, result: Operand) -> Any:
        """Return an argument as the rules take it."""
        if value is None or isinstance(value, Plan):
            return None
        if name not in (*VALUES, *INDICES):
            return _OPTIONS[name](value) if name in _OPTIONS else value
        operand = result.holding(self._framework.own(value, result.tensor))
        is_empty_list = isinstance(value, list | tuple) and name in INDICES and 0 in operand.shape
        return operand.astype("int64") if is_empty_list else operand

    def _plan_arguments(self, given: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments that stand for a Plan, if the call has one."""
        keys, rows = ("a_rows", "b_rows") if "a_rows" in given else ("ids", "rows")
        plan = given.get(keys)
        if not isinstance(plan, Plan):
            return {}
        found: dict[str, Any] = {"planned": True, "num_segments": plan.num_segments}
        if plan._product is None or given.get(rows, ()) is not None:
            native = plan._grouping.native
            return {**found, keys: self._part(plan._grouping, native, "keys", native)}
        native = plan._product.native
        return {
            **found,
            keys: self._part(plan._product, native.kept, "keys", native.kept, native),
            rows: self._part(plan._product, native, "rows", None, native),
            "invalid": strict(given["invalid"]),
        }

    def _part(self, grouping: Grouping, native: Any, name: str, *plans: Any) -> Operand:
        framework, label = self._framework, f"{self._framework.name} {name}"
        if label not in grouping.stand_ins:
            grouping.stand_ins[label] = framework.read_part(native, name)
        return Operand(framework, grouping.stand_ins[label], *plans)

    def _check_out(self, where: str, out: Any, result: Operand) -> None:
        framework = self._framework
        if not isinstance(out, framework.tensor_class):
            raise TypeError(
                f"{where}: out is of type {type(out).__name__}, which cannot carry a gradient;"
                f" pass a {framework.name} tensor"
            )
        own = result.holding(out)
        kinds = [f"{each.dtype} on {each.tensor.device}" for each in (own, result)]
        if kinds[0] != kinds[1]:
            raise TypeError(f"{where}: out is {kinds[0]}; it must be {kinds[1]}, as the result is")
        if own.shape != result.shape:
            raise ValueError(
                f"{where}: out has the shape {own.shape}; it must be {result.shape}, the"
                " result's shape"
            )
