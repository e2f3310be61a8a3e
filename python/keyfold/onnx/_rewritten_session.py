"""The session of a rewritten model."""

import contextlib
import ctypes
import functools
from collections.abc import Iterator
from typing import Any

from onnxruntime import InferenceSession

from ._handover import Handover

_Question = ctypes.CFUNCTYPE(ctypes.c_bool)
_load = functools.cache(ctypes.CDLL)


class Session(InferenceSession):
    """An InferenceSession whose fused loops heed `RunOptions.terminate`."""

    def __init__(self, handover: Handover, library: str, *args: Any, **kwargs: Any) -> None:
        self.__handover = handover
        self.__watch = _load(library).keyfold_onnx_watch
        with handover.offering() as model:
            super().__init__(model, handover.options.value, *args, **kwargs)

    def set_providers(self, *args: Any, **kwargs: Any) -> None:
        # The runtime reads the model again.
        with self.__handover.options.lock, self.__handover.offering():
            super().set_providers(*args, **kwargs)

    def run(self, output_names: Any, input_feed: Any, run_options: Any = None) -> Any:
        if run_options is None:
            return super().run(output_names, input_feed)
        with self.__watching(run_options):
            return super().run(output_names, input_feed, run_options)

    def run_with_ort_values(
        self, output_names: Any, input_dict_ort_values: Any, run_options: Any = None
    ) -> Any:
        with self.__watching(run_options):
            return super().run_with_ort_values(output_names, input_dict_ort_values, run_options)

    def run_with_iobinding(self, iobinding: Any, run_options: Any = None) -> Any:
        with self.__watching(run_options):
            return super().run_with_iobinding(iobinding, run_options)

    @contextlib.contextmanager
    def __watching(self, run_options: Any) -> Iterator[None]:
        question = run_options and _Question(lambda: run_options.terminate)
        self.__watch(question)
        try:
            yield
        finally:
            self.__watch(None)
