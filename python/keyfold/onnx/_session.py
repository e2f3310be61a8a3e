"""Opening an ONNX Runtime session on a rewritten model."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

import onnxruntime
from google.protobuf.message import EncodeError  # type: ignore[import-untyped]
from onnx import ModelProto, helper

from ._files import Source, external_tensors, load_tensor, read_model, save_model
from ._graphs import all_nodes
from ._rewrite import DOMAIN, rewrite_model

_FOLDER_ENTRY = "session.model_external_initializers_file_folder_path"
_FIRST_RUNTIME_WITH_FOLDER_ENTRY = (1, 21)
_LARGEST_MESSAGE = 2**31 - 1


def open_session(
    model: ModelProto | bytes | str | os.PathLike[str],
    library: str,
    options: onnxruntime.SessionOptions | None,
    *args: Any,
    **kwargs: Any,
) -> onnxruntime.InferenceSession:
    options = options or onnxruntime.SessionOptions()
    source = read_model(model)
    source.model = rewrite_model(source).model
    _record_threads(source.model, options.intra_op_num_threads)
    options.register_custom_ops_library(library)
    _locate_external_data(source, options)
    content = _serialise(source.model)
    if content is not None:
        return onnxruntime.InferenceSession(content, options, *args, **kwargs)
    # Only a file can hand over more than 2 GB. The session reads it again in `set_providers`.
    folder = tempfile.mkdtemp(prefix="keyfold-")
    try:
        path = Path(folder, "model.onnx")
        save_model(source, path, split=True)
        session = onnxruntime.InferenceSession(path, options, *args, **kwargs)
    except BaseException:
        shutil.rmtree(folder)
        raise
    weakref.finalize(session, shutil.rmtree, folder, ignore_errors=True)
    return session


def _record_threads(model: ModelProto, threads: int) -> None:
    """Tell keyfold's nodes how many shares to cut work into; a kernel cannot ask the runtime."""
    for node in all_nodes(model):
        if node.domain == DOMAIN:
            kept = [attribute for attribute in node.attribute if attribute.name != "threads"]
            del node.attribute[:]
            node.attribute.extend([*kept, helper.make_attribute("threads", threads)])


def _locate_external_data(source: Source, options: onnxruntime.SessionOptions) -> None:
    """A model passed as bytes has no folder of its own."""
    external = external_tensors(source.model)
    if not external or source.folder == Path():
        return
    version = tuple(int(part) for part in onnxruntime.__version__.split(".")[:2])
    if version >= _FIRST_RUNTIME_WITH_FOLDER_ENTRY:
        options.add_session_config_entry(_FOLDER_ENTRY, str(source.folder))
    else:
        for tensor in external:
            load_tensor(tensor, source.folder)


def _serialise(model: ModelProto) -> bytes | None:
    """Return None past protobuf's limit, which its versions report in different ways."""
    try:
        content = model.SerializeToString()
    except (EncodeError, ValueError):
        return None
    return content if len(content) <= _LARGEST_MESSAGE else None
