"""The initializers and constants of an ONNX model, for `keyfold show`."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from .._printing import to_string
from .._printing.options import current_options
from .._sparse import COO
from ..onnx._files import follow_links

_PRINTED_TYPES = ("bool", "bfloat16", "float8_e4m3fn", "float8_e5m2")
"""Besides NumPy's own numbers. float32 holds every value of ONNX's other narrow types."""


def describe_tensors(
    model: Any, path: Path
) -> dict[str, tuple[str, Sequence[int], Callable[[], str]]]:
    """Return each tensor's type, its shape, and what prints it."""
    folder = follow_links(model, path.absolute())
    tensors = dict(_in_graph(model.graph, ""))
    for function in model.functions:
        scope = ":".join(filter(None, (function.domain, function.name, function.overload)))
        tensors.update(_in_nodes(function.node, f"{scope}/"))
    return {
        name: (_type_of(tensor), tensor.dims, partial(_text, tensor, folder))
        for name, tensor in tensors.items()
    }


def _type_of(tensor: Any) -> str:
    number = getattr(tensor, "values", tensor).data_type
    if number == onnx.TensorProto.STRING:
        return "string"
    if number not in onnx.helper.get_all_tensor_dtypes():
        return f"type {number}"
    return str(onnx.helper.tensor_dtype_to_np_dtype(number).name)


def _text(tensor: Any, folder: Path) -> str:
    dtype = _type_of(tensor)
    if dtype.startswith("type "):
        raise TypeError(f"onnx {onnx.__version__} does not know the tensor's {dtype}; upgrade it")
    read = partial(onnx.numpy_helper.to_array, base_dir=str(folder))
    values = read(getattr(tensor, "values", tensor))
    if dtype == "string":
        return _strings_text(values)
    if values.dtype.isbuiltin != 1 and dtype not in _PRINTED_TYPES:
        values = values.astype("int8" if "int" in dtype else "float32")
    if not isinstance(tensor, onnx.TensorProto):
        shape, indices = tuple(tensor.dims), read(tensor.indices)
        coordinates = indices.T if indices.ndim == 2 else np.stack(np.unravel_index(indices, shape))
        text = to_string(COO(coordinates, values, shape))
    else:
        text = to_string(values)
    return text.replace(f"dtype={values.dtype.name}", f"dtype={dtype}", 1)


def _strings_text(values: np.ndarray[Any, Any]) -> str:
    _, threshold, edgeitems, _, linewidth = current_options()
    indent = " " * len("Tensor(")
    body = np.array2string(
        values, linewidth, separator=", ", prefix=indent, threshold=threshold, edgeitems=edgeitems
    )
    return f"Tensor(shape={list(values.shape)}, dtype=string,\n{indent}{body})"


def _in_graph(graph: Any, scope: str) -> Iterator[tuple[str, Any]]:
    """Subgraphs and functions may reuse names, so theirs get a prefix."""
    yield from ((scope + tensor.name, tensor) for tensor in graph.initializer)
    yield from ((scope + tensor.values.name, tensor) for tensor in graph.sparse_initializer)
    yield from _in_nodes(graph.node, scope)


def _in_nodes(nodes: Sequence[Any], scope: str) -> Iterator[tuple[str, Any]]:
    for node in nodes:
        output = scope + next(filter(None, node.output), node.name)
        is_constant = node.op_type == "Constant" and node.domain in ("", "ai.onnx")
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _in_graph(attribute.g, f"{output}/{attribute.name}/")
            for index, graph in enumerate(attribute.graphs):
                yield from _in_graph(graph, f"{output}/{attribute.name}/{index}/")
            # In a function, a constant may only stand for what each call passes.
            if is_constant and not attribute.ref_attr_name:
                yield output, _as_tensor(attribute)


def _as_tensor(attribute: Any) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    dtype = {"value_float": np.float32, "value_int": np.int64, "value_string": object}.get(
        attribute.name.removesuffix("s")
    )
    return value if dtype is None else onnx.numpy_helper.from_array(np.array(value, dtype))
