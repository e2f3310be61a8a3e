"""Reading and saving models without holding their external data in memory."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import ModelProto, TensorProto
from onnx.external_data_helper import load_external_data_for_tensor, uses_external_data

from ._graphs import all_tensors, is_small

# Runtimes map tensors that start on a page boundary straight from the file.
_PAGE_BYTES = 4096


@dataclass
class Source:
    model: ModelProto
    folder: Path  # Where the locations of its external data start.


def read_model(model: ModelProto | bytes | str | os.PathLike[str]) -> Source:
    if isinstance(model, ModelProto):
        return Source(model, Path())
    if not isinstance(model, bytes | str | os.PathLike):
        raise TypeError(f"model is a {type(model).__name__}; pass a ModelProto, bytes or a path")
    if isinstance(model, bytes):
        return Source(_parse(model, "model"), Path())
    path = Path(model).absolute()
    parsed = _parse(path.read_bytes(), str(path))
    return Source(parsed, follow_links(parsed, path))


def _parse(content: bytes, name: str) -> ModelProto:
    try:
        model = onnx.load_model_from_string(content)
    except DecodeError as error:
        raise ValueError(f"{name} is not an ONNX model, or is cut short: {error}") from None
    if not model.HasField("graph"):
        raise ValueError(f"{name} is not an ONNX model: it holds no graph")
    return model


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
    return [tensor for tensor in all_tensors(model) if uses_external_data(tensor)]


def load_tensor(tensor: TensorProto, folder: Path) -> None:
    try:
        load_external_data_for_tensor(tensor, str(folder))
    except onnx.checker.ValidationError as error:
        raise ValueError(f"the model's external data cannot be read: {error}") from None
    tensor.data_location = TensorProto.DEFAULT
    del tensor.external_data[:]


def point_elsewhere(tensor: TensorProto, **entries: object) -> None:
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
        loaded = TensorProto()
        loaded.CopyFrom(tensor)
        load_tensor(loaded, folder)
    file.write(bytes(-file.tell() % _PAGE_BYTES))
    offset = file.tell()
    length = file.write(loaded.raw_data)
    point_elsewhere(tensor, location=location, offset=offset, length=length)


def _sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())
