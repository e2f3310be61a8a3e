"""Reading and saving models without holding their weights in memory."""

import os
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import onnx
from google.protobuf.message import DecodeError, EncodeError  # type: ignore[import-untyped]
from onnx import ModelProto, TensorProto
from onnx.external_data_helper import load_external_data_for_tensor, uses_external_data

from . import _wire
from ._graphs import all_tensors, copy_of, is_small

# Runtimes map tensors that start on a page boundary straight from the file.
_PAGE_BYTES = 4096
_LARGEST_MESSAGE = 2**31 - 1


@dataclass
class Source:
    """A model without its weights: ONNX's passes are slow with them, and fail past 2 GB."""

    model: ModelProto
    folder: Path  # Where the locations of its external data start.
    weights: list[TensorProto | memoryview] = field(default_factory=list)
    has_external_data: bool = False

    def set_aside(self, tensor: TensorProto, original: TensorProto) -> None:
        """Mark a tensor of the model as standing for `original`."""
        tensor.external_data.add(key=_wire.SET_ASIDE, value=str(len(self.weights)))
        self.weights.append(original)

    def original_of(self, tensor: TensorProto) -> TensorProto | memoryview | None:
        entries = tensor.external_data
        is_marked = entries and entries[-1].key == _wire.SET_ASIDE
        return self.weights[int(entries[-1].value)] if is_marked else None

    def restore(self, tensor: TensorProto) -> None:
        """Make a marked tensor its original again, under the name that it now has."""
        original, name = self.original_of(tensor), tensor.name
        if isinstance(original, memoryview):
            tensor.ParseFromString(bytes(original))
        elif original is not None:
            tensor.CopyFrom(original)
        if tensor.name != name:
            tensor.name = name


def read_model(
    model: ModelProto | bytes | str | os.PathLike[str], folder: Path | None = None
) -> Source:
    """`folder` holds the external data, if that is not beside the model."""
    if isinstance(model, ModelProto):
        source = Source(copy_of(model), folder or Path())
        for tensor, original in zip(all_tensors(source.model), all_tensors(model), strict=True):
            if uses_external_data(tensor):
                source.has_external_data = True
            elif not is_small(tensor):
                _point_elsewhere(tensor)
                source.set_aside(tensor, original)
        source.model = copy_of(source.model)  # A message frees nothing until it dies.
        return source
    _require_model(model)
    path = None if isinstance(model, bytes) else Path(model).absolute()
    try:
        outline, weights = _wire.set_weights_aside(_wire.content_of(model))
        parsed = onnx.load_model_from_string(outline)
    except (DecodeError, ValueError) as error:
        name = path or "model"
        raise ValueError(f"{name} is not an ONNX model, or is cut short: {error}") from None
    if not parsed.HasField("graph"):
        raise ValueError(f"{path or 'model'} is not an ONNX model: it holds no graph")
    has_external_data = _wire.text_field(1, "location") in outline and any(external_tensors(parsed))
    if path and not folder and has_external_data:
        folder = follow_links(parsed, path)
    return Source(parsed, folder or Path(), [*weights], has_external_data)


def _require_model(model: Any) -> None:
    if not isinstance(model, ModelProto | bytes | str | os.PathLike):
        raise TypeError(f"model is a {type(model).__name__}; pass a ModelProto, bytes or a path")


def serialised(model: ModelProto) -> bytes | None:
    """Return None past protobuf's limit, which its versions report in different ways."""
    _require_model(model)
    try:
        content = model.SerializeToString()
    except (EncodeError, ValueError):
        return None
    return content if len(content) <= _LARGEST_MESSAGE else None


def pieces_of(source: Source) -> list[_wire.Chunk]:
    """Return the whole model, serialised. Weights that were read as bytes are not copied."""

    def whole_tensor(placeholder: memoryview) -> list[_wire.Chunk]:
        tensor = TensorProto.FromString(bytes(placeholder))
        original = source.original_of(tensor)
        if original is None:
            return [placeholder]
        # Of two values of one field, a parser takes the last.
        name = TensorProto(name=tensor.name).SerializeToString()
        return [
            original if isinstance(original, memoryview) else original.SerializeToString(),
            name,
        ]

    return _wire.with_weights(source.model.SerializeToString(), whole_tensor)


def restore_weights(source: Source) -> None:
    for tensor in all_tensors(source.model):
        source.restore(tensor)


def follow_links(model: ModelProto, path: Path) -> Path:
    """Return the data's folder. In a download cache, the model and its data link into another."""
    entries = [e for t in external_tensors(model) for e in t.external_data if e.key == "location"]
    targets = [(path.parent / entry.value).resolve() for entry in entries]
    folder = path.resolve().parent
    if not all(target.is_relative_to(folder) for target in targets):
        return path.parent
    for entry, target in zip(entries, targets, strict=True):
        entry.value = str(target.relative_to(folder))
    return folder


def external_tensors(model: ModelProto) -> list[TensorProto]:
    return [t for t in all_tensors(model) if uses_external_data(t) and _location(t)]


def load_tensor(tensor: TensorProto, folder: Path) -> None:
    try:
        load_external_data_for_tensor(tensor, str(folder))
    except onnx.checker.ValidationError as error:
        raise ValueError(f"the model's external data cannot be read: {error}") from None
    tensor.data_location = TensorProto.DEFAULT
    del tensor.external_data[:]


def _point_elsewhere(tensor: TensorProto, **entries: object) -> None:
    """Drop a tensor's values, and make it external with these entries."""
    tensor.CopyFrom(TensorProto(name=tensor.name, dims=tensor.dims, data_type=tensor.data_type))
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))


def save_model(source: Source, path: Path, *, split: bool = False) -> None:
    """Write the model to `path`, which changes only once everything has been written.

    External data stays where it is if that is `path`'s folder, and is otherwise copied to
    `path` + ".data". With `split`, the weights inside the model go there too. The model's tensors
    are pointed at the new file.
    """
    restore_weights(source)
    path = path.resolve()
    data_name = f"{path.name}.data"
    external = external_tensors(source.model)
    if any((source.folder / _location(tensor)).resolve() == path for tensor in external):
        raise ValueError(f"{path} holds the model's external data; save to another name")
    moving = [] if source.folder.resolve() == path.parent else external
    if split:
        moving += [
            t for t in all_tensors(source.model) if t.HasField("raw_data") and not is_small(t)
        ]
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as temporary:
        staging = Path(temporary)
        if moving:
            with open(staging / data_name, "wb") as file:
                for tensor in moving:
                    _move_tensor(tensor, source.folder, file, data_name)
                _sync(file)
        with open(staging / path.name, "wb") as file:
            file.write(source.model.SerializeToString())
            _sync(file)
        for name in (data_name, path.name) if moving else (path.name,):
            os.replace(staging / name, path.parent / name)


def _location(tensor: TensorProto) -> str:
    return next((entry.value for entry in tensor.external_data if entry.key == "location"), "")


def _move_tensor(tensor: TensorProto, folder: Path, file: BinaryIO, location: str) -> None:
    loaded = tensor
    if uses_external_data(tensor):
        # A message frees nothing until it dies, so the bytes go into one of their own.
        loaded = copy_of(tensor)
        load_tensor(loaded, folder)
    file.write(bytes(-file.tell() % _PAGE_BYTES))
    offset = file.tell()
    length = file.write(loaded.raw_data)
    _point_elsewhere(tensor, location=location, offset=offset, length=length)


def _sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())
