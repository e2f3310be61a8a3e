"""What type checkers know of the operators' arguments."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, TypeVar

import numpy as np

Invalid = Literal["raise", "drop"]
_Combine = Literal["sum", "add", "prod", "mul", "min", "max"]
ScatterReduce = Literal["none", _Combine]
RunningReduce = Literal[_Combine, "logsumexp", "last"]
SegmentReduce = Literal[
    RunningReduce, "mean", "average", "argmin", "argmax", "count", "first", "any", "all"
]
ReduceName = Any
"""One of those inside the package, where it comes from a table or a framework."""


class _FrameworkArray(Protocol):
    @property
    def __dlpack__(self) -> Any: ...


class _Column(Protocol):
    @property
    def to_numpy(self) -> Any: ...


if TYPE_CHECKING:
    import typing_extensions

    Kind = typing_extensions.TypeVar("Kind", bound=_FrameworkArray, default=Any)
else:
    Kind = TypeVar("Kind")

Values: TypeAlias = Kind | Sequence[Any] | complex | np.generic | _Column
"""An operator's first array. If it is a framework's, the result has its class."""
