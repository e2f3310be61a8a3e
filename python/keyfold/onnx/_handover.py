"""Handing a rewritten model to ONNX Runtime, so that no second copy of its weights stays behind."""

import contextlib
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnxruntime
from onnx import ModelProto, helper

from .._runtime import get_num_threads
from ._files import Source, external_tensors, load_tensor, pieces_of, read_model, save_model
from ._graphs import all_nodes
from ._memory_file import MemoryFile
from ._operators import DOMAIN
from ._options import CAN_NAME_FOLDER, Options
from ._rewrite import rewrite_model


class Handover:
    """Makes the rewritten model whenever the runtime is about to read it."""

    def __init__(self, model: Any, options: Options, choices: dict[str, bool]) -> None:
        self.options = options
        self._model = Path(model).absolute() if isinstance(model, str | os.PathLike) else model
        self._choices = choices
        self._overrides: dict[tuple[str, int], int] = {}
        self._memory_file = MemoryFile()
        self._ready: Source | None = self._rewritten()

    def abandon(self) -> None:
        self._ready = None
        self._memory_file.clear()

    def adopt_overridden_sizes(self, session: onnxruntime.InferenceSession) -> bool:
        """Tell whether the options fix a free dimension, which only a session shows.

        The runtime infers no shape through keyfold's nodes, so the rewrite has to know.
        """
        for each in session.get_inputs():
            for axis, size in enumerate(each.shape):
                if isinstance(size, int) and (each.name, axis) in self._free_dimensions:
                    self._overrides[each.name, axis] = size
        if self._overrides:
            self._choices = self._decisions  # The bits do not depend on an override.
        return bool(self._overrides)

    @contextlib.contextmanager
    def offering(self) -> Iterator[str | bytes]:
        """Give the model's path or its bytes, for the runtime to read meanwhile."""
        source, self._ready = self._ready or self._rewritten(), None
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(self._memory_file.clear)
            model: str | bytes
            if isinstance(self._model, ModelProto):
                model = self._in_temporary_folder(source)
            elif source.has_external_data:
                model = self._beside_its_data(source, cleanup)
            else:
                self._memory_file.finish(source)
                model = self._memory_file.path
            del source
            yield model

    def _rewritten(self) -> Source:
        source = read_model(self._model, self.options.folder_for(self._model))
        self._free_dimensions = set()
        for each in source.model.graph.input:
            for axis, dim in enumerate(each.type.tensor_type.shape.dim):
                if (each.name, axis) in self._overrides:
                    dim.dim_value = self._overrides[each.name, axis]
                elif not dim.HasField("dim_value"):
                    self._free_dimensions.add((each.name, axis))
        if not source.has_external_data:
            self._memory_file.begin(source)
        source, verdicts = rewrite_model(source, self._choices)
        self._decisions = {each.place: each.reason is None for each in verdicts}
        self.takes_any = any(each.reason is None for each in verdicts)
        _record_threads(source.model, self.options.value.intra_op_num_threads or get_num_threads())
        return source

    def _beside_its_data(self, source: Source, cleanup: contextlib.ExitStack) -> bytes:
        """Bytes have no folder, so the options name it."""
        if CAN_NAME_FOLDER:
            cleanup.enter_context(self.options.naming(source.folder))
        elif source.folder != Path():
            for tensor in external_tensors(source.model):
                load_tensor(tensor, source.folder)
        return b"".join(pieces_of(source))

    def _in_temporary_folder(self, source: Source) -> str:
        """Only external data can hand over more than 2 GB."""
        folder = tempfile.mkdtemp(prefix="keyfold-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self._model = Path(folder, "model.onnx")
        save_model(source, self._model, split=True)
        return str(self._model)


def _record_threads(model: ModelProto, threads: int) -> None:
    """Tell keyfold's nodes how many shares to cut work into; a kernel cannot ask the runtime."""
    for node in all_nodes(model):
        if node.domain == DOMAIN:
            kept = [attribute for attribute in node.attribute if attribute.name != "threads"]
            del node.attribute[:]
            node.attribute.extend([*kept, helper.make_attribute("threads", threads)])
