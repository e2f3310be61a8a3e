"""Taking the weights out of a serialised model and putting them back, without copying them.

Protobuf's parser would copy every weight, and importing onnx costs more than opening a small model.
"""

import mmap
import os
from collections.abc import Callable, Iterable, Iterator

SET_ASIDE = "keyfold.set_aside"
"""The key of a tensor's last `external_data` entry, whose value is its place among the weights."""

Chunk = bytes | memoryview

# More than any tensor has whose values the rewrite reads.
_WEIGHT_BYTES = 16 << 10

# The numbers of onnx.proto's fields that lead to a tensor, and the kind of message in each.
_NESTED = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 11: "graph"},
}
_VALUES = (4, 5, 7, 9, 10, 11)
_GRAPH, _INITIALIZER, _EXTERNAL_DATA, _DATA_LOCATION = 7, 5, 13, 14
_VARINT, _LENGTH_DELIMITED, _FIXED_BYTES = 0, 2, {1: 8, 5: 4}


def content_of(model: bytes | str | os.PathLike[str]) -> memoryview:
    if isinstance(model, bytes):
        return memoryview(model)
    with open(model, "rb") as file:
        if os.fstat(file.fileno()).st_size < _WEIGHT_BYTES:
            return memoryview(file.read())
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def set_weights_aside(content: memoryview) -> tuple[bytes, list[memoryview]]:
    """Return the model with its large tensors marked as external, and those tensors as they were.

    Content that is no protobuf message is a ValueError.
    """
    weights: list[memoryview] = []

    def placeholder(tensor: memoryview) -> list[Chunk]:
        kept = [whole for number, _, whole in _fields(tensor) if number not in _VALUES]
        if sum(map(len, kept)) >= _WEIGHT_BYTES:
            return [tensor]  # It holds strings.
        entry = text_field(1, SET_ASIDE) + text_field(2, str(len(weights)))
        weights.append(tensor)
        is_external = _varint(_DATA_LOCATION << 3) + _varint(1)
        return [*kept, _header(_EXTERNAL_DATA, len(entry)), entry, is_external]

    chunks = _edit(content, "model", lambda part: len(part) >= _WEIGHT_BYTES, placeholder)
    return b"".join(chunks), weights


def with_weights(model: bytes, whole_tensor: Callable[[memoryview], list[Chunk]]) -> list[Chunk]:
    """Return the pieces of the model, with `whole_tensor` of each tensor that was set aside."""
    mark = SET_ASIDE.encode()
    return _edit(memoryview(model), "model", lambda part: mark in bytes(part), whole_tensor)


def model_of_initializers(tensors: Iterable[memoryview]) -> list[Chunk]:
    """Return the pieces of a model whose graph holds these and nothing else."""
    graph: list[Chunk] = []
    for tensor in tensors:
        graph += [_header(_INITIALIZER, len(tensor)), tensor]
    return [_header(_GRAPH, sum(map(len, graph))), *graph]


def text_field(number: int, text: str) -> bytes:
    encoded = text.encode()
    return _header(number, len(encoded)) + encoded


def _edit(
    message: memoryview,
    kind: str,
    is_wanted: Callable[[memoryview], bool],
    edit_tensor: Callable[[memoryview], list[Chunk]],
) -> list[Chunk]:
    if kind == "tensor":
        return edit_tensor(message)
    chunks: list[Chunk] = []
    nested = _NESTED[kind]
    for number, body, whole in _fields(message):
        if body is not None and number in nested and is_wanted(body):
            edited = _edit(body, nested[number], is_wanted, edit_tensor)
            chunks += [_header(number, sum(map(len, edited))), *edited]
        else:
            chunks.append(whole)
    return chunks


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview | None, memoryview]]:
    """Yield each field's number, its body if it is length-delimited, and all of its bytes."""
    end = 0
    while (start := end) < len(message):
        tag, end = _read_varint(message, start)
        body, wire_type = None, tag & 7
        if wire_type == _LENGTH_DELIMITED:
            length, end = _read_varint(message, end)
            body, end = message[end : end + length], end + length
        elif wire_type == _VARINT:
            _, end = _read_varint(message, end)
        elif wire_type in _FIXED_BYTES:
            end += _FIXED_BYTES[wire_type]
        else:
            raise ValueError(f"a field has the wire type {wire_type}")
        if end > len(message):
            raise ValueError("a field runs past the end")
        yield tag >> 3, body, message[start:end]


def _read_varint(message: memoryview, start: int) -> tuple[int, int]:
    if start < len(message) and (value := message[start]) < 0x80:
        return value, start + 1
    value = 0
    for count, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, start + count + 1
    raise ValueError("a number has no end")


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def _header(number: int, length: int) -> bytes:
    return _varint(number << 3 | _LENGTH_DELIMITED) + _varint(length)
