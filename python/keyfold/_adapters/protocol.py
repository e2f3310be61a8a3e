"""The adapter protocol. Its defaults serve any array that has DLPack or a buffer."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from .. import _core
from .streams import CallStream, gpu_of

Array = Any
"""A NumPy, PyTorch, JAX or CuPy array, anything with DLPack or a buffer, or a nested list."""

_DLPACK_DEFAULT_STREAM = 1


class Adapter:
    """One framework's arrays. A framework overrides what it does otherwise.

    Dynamo traces the methods about derivatives and Plans, so they stay plain Python.
    """

    holds_int64 = True
    """False if adopting int64 may narrow it."""

    # Arrays in and out.

    def lend(self, array: Array, stream: CallStream | None) -> Any:
        """Return its DLPack capsule or a keyfold Tensor, with pending work before `stream`."""
        gpu = gpu_of(array)
        if gpu is None:
            return _capsule(array.__dlpack__)
        if stream is not None and stream.adapter is not self:
            stream.keep(gpu, array)
        return _capsule(array.__dlpack__, stream=int(stream or _DLPACK_DEFAULT_STREAM))

    def adopt(self, tensor: Any) -> Array:
        """Return a keyfold Tensor as an array of this framework, without a copy."""
        return tensor.numpy() if gpu_of(tensor) is None else tensor

    def adopt_beside(self, tensor: Any, model: Array) -> Array:
        """Like `adopt`, for a framework with devices that DLPack does not tell apart."""
        return self.adopt(tensor)

    def moved(self, array: Array, device: Any) -> Array:
        """Return it on that device, perhaps as a keyfold Tensor; itself if it is there already."""
        if not isinstance(device, str) and hasattr(array, "to_device"):
            return array.to_device(device)
        own = _core.Tensor(array)
        moved = own.to(device=device)
        return array if moved.device == own.device else moved

    def for_pickle(self, array: Array) -> tuple[Array | None, Array]:
        """Return None and the array, or else something that tells its kind and a NumPy array.

        That is an empty array on its device, or the framework's object for that device.
        """
        return None, array

    def lost_in_list(self, array: Array) -> str | None:
        """Name what NumPy would silently lose of the array, if it converted a list of such."""
        return None

    def check_out(self, out: Array, where: str) -> None:
        """Raise if a kernel cannot write to that array."""

    def mark_written(self, out: Array) -> None:
        """Tell the framework that a kernel has changed that array."""

    def dtype_name(self, dtype: Any) -> str:
        """Return NumPy's name for one of this framework's types, or raise TypeError."""
        return str(np.dtype(dtype).name)

    # Streams.

    def stream_on(self, gpu: int) -> CallStream:
        """Return the stream that the framework is using on that GPU."""
        return CallStream()

    def stream_for(self, array: Array) -> CallStream | None:
        """Return the stream for a call whose first array this is; perhaps None on the CPU."""
        return CallStream()

    # Derivatives and tracing.

    def register(self) -> None:
        """Tell the framework of keyfold's operators and classes."""

    def operators_for(self, arrays: tuple[object, ...], is_loop: bool) -> ModuleType | None:
        """Return who runs a call that the framework must see, to record a derivative or trace it.

        That is a module with the extension's functions, whose gradients are the rules of
        keyfold._derivatives. A loop's body may capture arrays that are not among `arrays`.
        """
        return None

    def is_reading_python(self) -> bool:
        """Tell whether a compiler is reading this code. It cannot follow the extension."""
        return False

    def has_data(self, array: Array) -> bool:
        """Tell whether the array's values can be read now, without the framework's knowledge."""
        return True

    # Fused bodies.

    def stand_in(self) -> Any:
        """Return the StandIn class of keyfold._fuse with this framework's rules, or None."""
        return None

    def run_unseen(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Run code that handles stand-ins, out of sight of the framework's own compiler."""
        return function(*arguments)

    def random_state(self) -> object:
        """Return a value that changes with each draw from the framework's shared generators."""
        return None

    # Plans.

    def plan(self, ids: Array, num_segments: int | None, invalid: str) -> "Grouping":
        return Grouping(self, _core.plan(ids, num_segments, invalid))

    def plan_from_offsets(self, offsets: Array) -> "Grouping":
        return Grouping(self, _core.plan_from_offsets(offsets))

    def plan_rows(self, grouping: "Grouping", rows: Array, invalid: str) -> "Grouping":
        return Grouping(self, grouping.native.with_rows(rows, invalid))

    def plan_part(self, grouping: "Grouping", name: str) -> Array:
        """Return its "counts", "offsets", "order", "keys" or "rows"."""
        return self.read_part(grouping.native, name)

    def read_part(self, native: Any, name: str) -> Array:
        stream = None if native.gpu is None else self.stream_on(native.gpu)
        return self.adopt(native.part(name, stream))

    # Sparse tensors. The arrays of a "coo" or "csr" are those of keyfold's class of that name, and
    # "rows" has the arguments of a SelectedRows.

    def sparse_parts(self, tensor: Any) -> tuple[str, tuple[Array, ...]]:
        raise TypeError(f"{type(tensor).__name__} is not a sparse tensor that keyfold knows")

    def as_own(self, array: Array, tensor_class: type) -> Array:
        """Return the array if it is of the framework's class, and otherwise a copy that is."""
        if isinstance(array, tensor_class):
            return array
        return self.adopt(_core.Tensor(array).to(copy=True))

    def make_sparse(self, layout: str, arrays: tuple[Array, ...], shape: tuple[int, ...]) -> Any:
        raise TypeError("keyfold knows no sparse tensor of this framework")

    # Printing, with a Printer of keyfold._printing.

    def to_string(self, x: Array, printer: Any) -> str:
        return str(printer.dense(self.excerpt(x, printer)))

    def excerpt(self, x: Array, printer: Any) -> tuple[Any, Any]:
        """Cut an array down to what is shown, if it could only be lent as a copy."""
        if isinstance(x, np.ndarray) and not x.dtype.isnative and not np.ma.is_masked(x):
            return printer.cut(np.asarray(x), np.concatenate), x.shape
        return x, None


class Grouping:
    """What a Plan holds: the extension's Plan, and the adapter of the ids that it was made from."""

    def __init__(self, adapter: Adapter, native: Any) -> None:
        self.adapter = adapter
        self.native = native
        # Read now, because a compiler cannot follow a call into the extension.
        self.num_segments: int = native.num_segments
        self.shape: tuple[int, ...] = tuple(native.shape)
        # A framework's graph holds only arrays, so it keeps one here that stands for the Plan.
        self.stand_ins: dict[str, Array] = {}

    def part(self, name: str) -> Array:
        """Return its "keys", "rows", "counts", "offsets" or "order", in the ids' library."""
        return self.adapter.plan_part(self, name)

    def check_num_segments(self, where: str, num_segments: int | None) -> None:
        if num_segments is not None and num_segments != self.num_segments:
            raise ValueError(
                f"{where}: num_segments is {num_segments} but the Plan has {self.num_segments}"
                " segments; leave it out, or make another Plan"
            )

    def check_rows_of_a(self, length: int) -> None:
        if length != self.num_segments:
            raise ValueError(
                f"sampled_dot: a has {length} rows but the Plan has {self.num_segments} segments;"
                " make a Plan with one for each row"
            )


def _capsule(dlpack: Callable[..., Any], **options: Any) -> Any:
    try:
        return dlpack(max_version=(1, 1), **options)
    except TypeError:  # A producer older than DLPack 1.0.
        return dlpack(**options)
