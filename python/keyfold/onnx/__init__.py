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
    """Open an ONNX Runtime session in which keyfold runs the nodes that it can.

    Args:
        model: A model, its bytes, or its path.
        sess_options: As for `InferenceSession`. keyfold's library is registered with them, and its
            kernels run on the session's own threads.
        *args: `InferenceSession`'s further arguments.
        take: Nodes to take even where the runtime is thought to be faster, named as `keyfold onnx`
            lists them.
        leave: Nodes to leave to the runtime.
        **kwargs: `InferenceSession`'s keyword arguments.

    Returns:
        An `onnxruntime.InferenceSession` of the rewritten model.

    Raises:
        FileNotFoundError: keyfold was built without its plug-in.
        ValueError: It is no model, a name is no node's, or keyfold cannot run a node in `take`.

    Examples:
        >>> import onnx.parser
        >>> model = onnx.parser.parse_model(
        ...     '<ir_version: 8, opset_import: ["": 18]> g (float[3] x, int64[2] i, float[2] u)'
        ...     ' => (float[3] y) {y = ScatterElements<reduction="add">(x, i, u)}'
        ... )
        >>> inputs = {"x": np.zeros(3, "f4"), "i": np.array([2, 2]), "u": np.float32([1, 4])}
        >>> kf.onnx.session(model).run(None, inputs)
        [array([0., 0., 5.], dtype=float32)]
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
    """Move the nodes that keyfold can run into keyfold's domain.

    Args:
        model: A model, its bytes, or its path.
        take: Nodes to take even where the runtime is thought to be faster, named as `keyfold onnx`
            lists them.
        leave: Nodes to leave to the runtime.

    Returns:
        A copy of the model, for any session that has registered `library_path()`. A model given by
        its path comes back with its external data loaded, as from `onnx.load`.

    Raises:
        ValueError: It is no model, a name is no node's, or keyfold cannot run a node in `take`.

    Examples:
        >>> import onnx.parser
        >>> model = onnx.parser.parse_model(
        ...     '<ir_version: 8, opset_import: ["": 18]> g (float[3] x, int64[2] i, float[2] u)'
        ...     ' => (float[3] y) {y = ScatterElements<reduction="add">(x, i, u)}'
        ... )
        >>> kf.onnx.rewrite(model).graph.node[0].domain
        'keyfold'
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
    """Tell where the ONNX Runtime plug-in is.

    Returns:
        The path to pass to `SessionOptions.register_custom_ops_library`.

    Raises:
        FileNotFoundError: keyfold was built without its plug-in.

    Examples:
        >>> kf.onnx.library_path().endswith("libkeyfold_onnx.so")
        True
    """
    path = Path(_core.__file__).with_name("libkeyfold_onnx.so")
    if not path.exists():
        raise FileNotFoundError(
            f"{path} is missing: keyfold was built without ONNX Runtime's header "
            "onnxruntime_c_api.h (1.18 or later). Install the header, or allow the build to fetch "
            "it, and reinstall keyfold with `-C cmake.define.KEYFOLD_ONNX=ON`"
        )
    return str(path)


def reference_ops() -> list[type]:
    """List keyfold's operators for ONNX's reference evaluator.

    Returns:
        The classes to pass as `new_ops` to `onnx.reference.ReferenceEvaluator`.

    Examples:
        >>> "ScatterND" in [each.__name__ for each in kf.onnx.reference_ops()]
        True
    """
    from ._reference import OPERATORS

    return list(OPERATORS)
