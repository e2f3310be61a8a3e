"""JAX's arrays, outside its transformations."""

from typing import Any

import jax

from .._adapters import Adapter, Array
from .._printing.printer import NO_STORAGE, Excerpt, Printer


class JaxAdapter(Adapter):
    holds_int64 = False

    def adopt(self, tensor: Any) -> Array:
        return jax.numpy.from_dlpack(tensor)

    def check_out(self, out: Array, where: str) -> None:
        raise TypeError(f"{where}: out is a JAX array, which cannot change; use the result instead")

    def stand_in(self) -> Any:
        from ._value import JaxValue

        return JaxValue

    def excerpt(self, x: Array, printer: Printer) -> Excerpt:
        if isinstance(x, jax.core.Tracer):
            return x, None
        if x.is_deleted():
            return NO_STORAGE
        if len(x.devices()) == 1:
            return x, None
        shown = printer.cut(x, jax.numpy.concatenate)
        return jax.device_put(shown, x.addressable_shards[0].device), x.shape


ADAPTER = JaxAdapter()
