"""Acting once a framework is imported, without importing it."""

import importlib.util
import sys
import warnings
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def when_imported(name: str, action: Callable[[Any], object]) -> None:
    """Run action(module) now if that module is loaded, and otherwise at the end of its import."""

    def act() -> None:
        try:
            action(sys.modules[name])
        except Exception as error:  # This must not break the import of either library.
            warnings.warn(f"keyfold cannot register with {name}: {error!r}", stacklevel=2)

    if sys.modules.get(name) is not None:
        act()
    else:
        sys.meta_path.insert(0, _Watcher(name, act))


class _Watcher:
    """A finder that leaves the search to the others."""

    def __init__(self, name: str, action: Callable[[], object]) -> None:
        self._name, self._action, self._is_searching = name, action, False

    def find_spec(self, name: str, _path: object, _target: object = None) -> ModuleSpec | None:
        if name != self._name or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec is not None and spec.loader is not None:
            loader: Any = _Loader(spec, self._arrived)
            spec.loader = loader
        return spec

    def _arrived(self) -> None:
        # Another thread may be walking the list.
        sys.meta_path = [each for each in sys.meta_path if each is not self]
        self._action()


class _Loader:
    """Stands for a module's loader until the module runs."""

    def __init__(self, spec: ModuleSpec, after: Callable[[], None]) -> None:
        self._spec, self._after = spec, after
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        self._after()
