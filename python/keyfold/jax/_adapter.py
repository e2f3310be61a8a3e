"""JAX's arrays and tracers."""

import functools
from types import ModuleType
from typing import Any

import jax

from .. import _core
from .._adapters import Adapter, Array, Grouping
from .._adapters.streams import CallStream, Loan, gpu_of, loans
from .._printing.printer import NO_STORAGE, Excerpt, Printer
from . import _plans
from ._arguments import is_traced
from ._narrowing import check_result, held
from ._placement import on_one_device, place_of

_CAN_TRACE = jax.__version_info__ >= (0, 4, 38)


@functools.cache
def _trace_finder() -> tuple[Any, Any]:
    """Return JAX's function for the innermost transformation, and its answer outside all."""
    from jax.extend import core

    find = getattr(core, "find_top_trace", None) or jax.core.find_top_trace
    with jax.core.eval_context():
        return find, find(())


def _calls() -> Any:
    from . import _calls as module

    return module


def _traced_plans() -> Any:
    return _calls()._traced_plans


@jax.jit
def _copy_and_receipt(array: Array) -> tuple[Array, Array]:
    """The two are ready together, and no user can delete or donate the second."""
    return jax.numpy.copy(array), jax.numpy.copy(array.ravel()[:1])


def own_copy(borrowed: Array, tensor: Any) -> Array:
    """Copy a result into JAX's memory, and keep keyfold's tensor until that is done.

    XLA lets go of a GPU buffer once its last use is queued, on a stream that keyfold never sees.
    """
    with jax.ensure_compile_time_eval():
        copy, receipt = _copy_and_receipt(borrowed)
    loans().put(Loan(receipt.block_until_ready, [tensor]))
    return copy


def _adopted(tensor: Any, place: Any) -> Array:
    name = tensor._dtype_name
    if name.endswith(("64", "128")) and held(name) != name:
        check_result(tensor.to(device="cpu").numpy())
    with jax.core.eval_context():
        if gpu_of(tensor) is None:
            # XLA would let go of a DLPack capsule on its own thread, which aborts Python's exit.
            return jax.device_put(tensor.numpy(), place or jax.local_devices(backend="cpu")[0])
        copy = own_copy(jax.numpy.from_dlpack(tensor), tensor)
        return copy if place is None else jax.device_put(copy, place)


class JaxAdapter(Adapter):
    holds_int64 = False

    def lend(self, array: Array, stream: CallStream | None) -> Any:
        if is_traced(array) and not _CAN_TRACE:
            raise TypeError(f"jax {jax.__version__} is tracing it; install jax 0.4.38 or later")
        if is_traced(array):
            raise TypeError(
                "JAX is tracing it, but this call needs its values, as one with sparse=True does or"
                " a plain scan of NumPy's arrays; change that, or call outside the transformation"
            )
        if array.is_deleted():
            raise TypeError("it has been deleted, or donated to a jitted function")
        with jax.core.eval_context():
            return _core.borrow_read_only(super().lend(on_one_device(array), stream))

    def adopt(self, tensor: Any) -> Array:
        return _adopted(tensor, None)

    def adopt_beside(self, tensor: Any, model: Array) -> Array:
        return _adopted(tensor, place_of(model))

    def has_data(self, array: Array) -> bool:
        return not is_traced(array)

    def operators_for(self, arrays: tuple[object, ...], is_loop: bool) -> ModuleType | None:
        if not _CAN_TRACE:
            return None
        find, outside = _trace_finder()
        return None if find(()) is outside else _calls()

    def plan(self, ids: Array, num_segments: int | None, invalid: str) -> Grouping:
        if is_traced(ids):
            return _traced_plans().grouping_of(ids, num_segments, invalid)
        return _plans.made_from(ids, super().plan(ids, num_segments, invalid))

    def plan_from_offsets(self, offsets: Array) -> Grouping:
        if is_traced(offsets):
            raise TypeError(
                "Plan.from_offsets: the number of positions depends on offsets that JAX is tracing;"
                " make the Plan outside the transformation, and pass it as an argument"
            )
        return _plans.made_from(offsets, super().plan_from_offsets(offsets))

    def plan_rows(self, grouping: Grouping, rows: Array, invalid: str) -> Grouping:
        if is_traced(rows) or _plans.is_traced_grouping(grouping):
            return _traced_plans().product_of(grouping, rows, invalid)
        return super().plan_rows(grouping, rows, invalid)

    def plan_part(self, grouping: Grouping, name: str) -> Array:
        if _plans.is_traced_grouping(grouping):
            return _traced_plans().part(grouping, name)
        return _adopted(grouping.native.part(name, None), _plans.place(grouping))

    def flatten_plan(self, plan: Any) -> tuple[Any, Any]:
        return _plans.flatten(plan)

    def unflatten_plan(self, context: Any, leaves: Any) -> Any:
        return _plans.unflatten(context, leaves)

    def check_out(self, out: Array, where: str) -> None:
        raise TypeError(f"{where}: out is a JAX array, which cannot change; use the result instead")

    def stand_in(self) -> Any:
        from ._value import JaxValue

        return JaxValue

    def excerpt(self, x: Array, printer: Printer) -> Excerpt:
        if is_traced(x):
            return x, None
        if x.is_deleted():
            return NO_STORAGE
        if len(x.devices()) == 1:
            return x, None
        shown = printer.cut(x, jax.numpy.concatenate)
        return jax.device_put(shown, x.addressable_shards[0].device), x.shape


ADAPTER = JaxAdapter()
