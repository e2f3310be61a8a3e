"""What a node keeps for its backward pass."""

from collections.abc import Sequence
from typing import Any

from .._adapters import Array
from .framework import Framework
from .operand import Operand


class Saved:
    """Values by name. The framework holds their tensors, but may not check them for changes."""

    def __init__(self, framework: Framework, where: str, values: dict[str, Any]) -> None:
        operands = {name: each for name, each in values.items() if isinstance(each, Operand)}
        self._framework, self._where = framework, where
        self._options = {name: each for name, each in values.items() if name not in operands}
        self._tensors = [each.tensor for each in operands.values()]
        self._notes = {
            name: (framework.version(each.tensor), each.plan, each.product)
            for name, each in operands.items()
        }

    def take(self) -> list[Array]:
        """Hand over the tensors."""
        tensors, self._tensors = self._tensors, []
        return tensors

    def restored(self, tensors: Sequence[Array]) -> dict[str, Any]:
        framework, values = self._framework, dict(self._options)
        for (name, (version, *plans)), tensor in zip(self._notes.items(), tensors, strict=True):
            if framework.version(tensor) != version:
                raise RuntimeError(
                    f"{self._where}: {name} was changed in place after the call, but the gradient"
                    " needs its values; change a copy"
                )
            values[name] = Operand(*framework.for_backward(tensor), *plans)
        return values
