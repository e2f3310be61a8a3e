"""The caller's SessionOptions, which can be neither copied nor cleared."""

import contextlib
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnxruntime

_FOLDER_ENTRY = "session.model_external_initializers_file_folder_path"
_RUNTIME = tuple(int(part) for part in onnxruntime.__version__.split(".")[:2])
CAN_NAME_FOLDER = _RUNTIME >= (1, 21)
_FOLDER_OVERRIDES_PATH = _RUNTIME >= (1, 28)

_LOCKS: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


class Options:
    """Hold `lock` to open a session, so that another thread's folder is never in the options."""

    def __init__(self, given: onnxruntime.SessionOptions | None) -> None:
        self.value = onnxruntime.SessionOptions() if given is None else given
        self.lock = _LOCKS.setdefault(self.value, threading.RLock())
        self._is_shared = given is not None

    def folder_for(self, model: Any) -> Path | None:
        """Return the folder that they name, if the runtime would seek this model's data there."""
        applies = _FOLDER_OVERRIDES_PATH if isinstance(model, Path) else CAN_NAME_FOLDER
        return Path(entry) if applies and (entry := self._entry()) else None

    @contextlib.contextmanager
    def naming(self, folder: Path) -> Iterator[None]:
        before = self._entry()
        differs = folder != Path(before)  # The runtime logs a warning whenever an entry changes.
        if differs:
            self.value.add_session_config_entry(_FOLDER_ENTRY, str(folder))
        try:
            yield
        finally:
            if differs and self._is_shared:
                self.value.add_session_config_entry(_FOLDER_ENTRY, before)

    def _entry(self) -> str:
        try:
            return str(self.value.get_session_config_entry(_FOLDER_ENTRY))
        except RuntimeError:
            return ""
