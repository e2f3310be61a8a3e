"""Keeps the bytecode translator of `paddle.jit.to_static` out of keyfold, where it would fail."""

import inspect
import os
from collections.abc import Callable
from typing import Any

import paddle
from paddle.framework import core

import keyfold


def break_graphs_at_keyfold() -> None:
    core.eval_frame_skip_file_prefix((os.path.dirname(keyfold.__file__) + os.sep,))
    for function in filter(inspect.isfunction, vars(keyfold).values()):
        paddle.jit.marker.force_dynamic(function)


def untranslated(function: Callable[..., Any], *arguments: Any) -> Any:
    translator = core.set_eval_frame(None)
    try:
        return function(*arguments)
    finally:
        core.set_eval_frame(translator)
