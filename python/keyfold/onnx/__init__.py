"""Run ONNX models on keyfold's kernels, in ONNX Runtime or in ONNX's reference evaluator."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import _core
from ._choices import choices_of

if TYPE_CHECKING:
    import onnx
    import onnxruntime

__all__ = ["library_path", "reference_ops", "rewrite", "session"]

# The functions import onnx and onnxruntime as they need them: a deployment that only loads
# rewritten models has no onnx, and the reference evaluator needs no runtime.


def session(
    model: "onnx.ModelProto | bytes | str | os.PathLike[str]",
    sess_options: "onnxruntime.SessionOptions | None" = None,
    *args: Any,
    take: Iterable[str] = (),
    leave: Iterable[str] = (),
    **kwargs: Any,
) -> "onnxruntime.InferenceSession":
    """Return an `onnxruntime.InferenceSession` that runs `rewrite(model, take=, leave=)`.

    The other arguments are `InferenceSession`'s. keyfold's library is registered with
    `sess_options`, and its kernels run on the session's own threads.
    """
    library = library_path()
    from ._session import open_session

    return open_session(model, library, sess_options, choices_of(take, leave), *args, **kwargs)


def rewrite(
    model: "onnx.ModelProto | bytes | str | os.PathLike[str]",
    *,
    take: Iterable[str] = (),
    leave: Iterable[str] = (),
) -> "onnx.ModelProto":
    """Return a copy of `model` in which the nodes that keyfold can run are in keyfold's domain.

    It runs in any ONNX Runtime session that has registered `library_path()`. A model given by its
    path comes back with its external data loaded, as from `onnx.load`.

    `take` and `leave` name nodes as `keyfold onnx` lists them. The first are taken even where the
    runtime is thought to be faster, and the second stay with the runtime. A name that no node has,
    or a node in `take` that keyfold cannot run, is a ValueError.
    """
    from onnx import ModelProto, load_external_data_for_model

    from ._files import read_model, restore_weights
    from ._rewrite import rewrite_model

    source, _ = rewrite_model(read_model(model), choices_of(take, leave))
    restore_weights(source)
    if not isinstance(model, ModelProto | bytes):
        load_external_data_for_model(source.model, str(source.folder))
    return source.model


def library_path() -> str:
    """Return the path of the custom-op library, for `register_custom_ops_library`."""
    path = Path(_core.__file__).with_name("libkeyfold_onnx.so")
    if not path.exists():
        raise FileNotFoundError(
            f"{path} is missing: keyfold was built without ONNX Runtime's header "
            "onnxruntime_c_api.h (1.18 or later). Install the header, or allow the build to fetch "
            "it, and reinstall keyfold with `-C cmake.define.KEYFOLD_ONNX=ON`"
        )
    return str(path)


def reference_ops() -> list[type]:
    """Return keyfold's operators for `onnx.reference.ReferenceEvaluator(model, new_ops=...)`."""
    from ._reference import OPERATORS

    return list(OPERATORS)
