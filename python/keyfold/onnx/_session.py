"""Opening an ONNX Runtime session on a model, rewritten if keyfold takes any of its nodes.

Whatever needs the onnx package is imported only for a model that has such an operator.
"""

import os
import warnings
from collections.abc import Callable
from typing import Any

import onnxruntime

from . import _wire
from ._operators import DOMAIN, OPERATORS
from ._options import Options

Serialised = bytes | str | os.PathLike[str]

_OP_TYPE_FIELD, _DOMAIN_FIELD = 4, 7
_SIGNS_OF_WORK = [
    *(_wire.text_field(_OP_TYPE_FIELD, name) for name in OPERATORS),
    _wire.text_field(_DOMAIN_FIELD, DOMAIN),
]


def open_session(
    model: Any, library: str, given: Any, choices: dict[str, bool], *args: Any, **kwargs: Any
) -> onnxruntime.InferenceSession:
    if not isinstance(model, bytes | str | os.PathLike):
        from ._files import serialised

        model = serialised(model) or model
    is_serialised = isinstance(model, bytes | str | os.PathLike)
    options = Options(given)

    def stock() -> onnxruntime.InferenceSession:
        return onnxruntime.InferenceSession(model, options.value, *args, **kwargs)

    with options.lock:
        may_hold_work = not is_serialised or bool(choices) or _may_hold_work(model)
        if may_hold_work or given is not None:
            options.value.register_custom_ops_library(library)
        if not may_hold_work:
            return _open_untouched(model, stock)

        from ._handover import Handover
        from ._rewritten_session import Session

        handover = Handover(model, options, choices)
        if is_serialised and not handover.takes_any:
            handover.abandon()
            return stock()
        try:
            session = Session(handover, library, *args, **kwargs)
            if handover.adopt_overridden_sizes(session):
                del session
                session = Session(handover, library, *args, **kwargs)
        except Exception as error:
            if not is_serialised:
                raise
            session = stock()  # If the fault is the model's, this names it as users know it.
            _warn_of_stock(f"ONNX Runtime cannot open the rewritten model ({error})", 4)
        return session


def _may_hold_work(model: Serialised) -> bool:
    try:
        outline, _ = _wire.set_weights_aside(_wire.content_of(model))
    except ValueError:
        return False
    return any(sign in outline for sign in _SIGNS_OF_WORK)


def _open_untouched(model: Serialised, stock: Callable[[], Any]) -> Any:
    if _wire.content_of(model)[4:8] == b"ORTM":
        _warn_of_stock("a model in the ORT format cannot be rewritten", 5)
        return stock()
    try:
        return stock()
    except Exception:
        from ._files import read_model

        read_model(model)  # It says plainly when this is no model at all.
        raise


def _warn_of_stock(reason: str, stacklevel: int) -> None:
    warnings.warn(
        f"keyfold.onnx.session: {reason}, so the runtime's own kernels run all of it",
        RuntimeWarning,
        stacklevel,
    )
