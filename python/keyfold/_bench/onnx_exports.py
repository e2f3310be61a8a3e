"""Models as PyTorch's two exporters write them. The data's lengths are free, unless `fixed`."""

import io
import logging
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..torch import _private

Feeds = dict[str, np.ndarray]


class Recurrence(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.decay = nn.Parameter(torch.rand(width))

    def forward(self, x: Tensor, h: Tensor) -> Tensor:
        states = []
        for t in range(x.size(0)):
            h = torch.tanh(self.decay * h + x[t])
            states.append(h)
        return torch.stack(states)


class Cubic(nn.Module):
    def forward(self, x: Tensor, h: Tensor) -> Tensor:
        for t in range(x.size(0)):
            h = 0.5 * h + x[t] ** 3
        return h


class RowWriter(nn.Module):
    def forward(self, x: Tensor, h: Tensor) -> Tensor:
        out = torch.zeros_like(x)
        for t in range(x.size(0)):
            h = 0.5 * h + x[t]
            out[t] = h
        return out


class NormedCell(nn.Module):
    """A gated cell with Einsum, Gelu and LayerNormalization, that takes its batch first."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.both = nn.Linear(width, 2 * width)
        self.mix = nn.Parameter(torch.randn(width, width) / width)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, h: Tensor) -> Tensor:
        for t in range(1, x.size(1)):
            gate, new = self.both(x[:, t]).chunk(2, 1)
            mixed = torch.einsum("bi,oi->bo", h, self.mix)
            h = self.norm(torch.sigmoid(gate) * h + nn.functional.gelu(new + mixed))
        return h


class ScannedGru(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.cell = nn.GRUCell(width, width).requires_grad_(False)

    def forward(self, x: Tensor, h: Tensor) -> Tensor:
        def step(h: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
            h = self.cell(x, h)
            return h, h.clone()

        return _private.scan(step, h, x)[1]


class Propagation(nn.Module):
    """A graph convolution's sum over its edges, in the calls that PyTorch Geometric makes."""

    def forward(self, x: Tensor, sources: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        messages = weights.view(-1, 1) * x.index_select(0, sources)
        index = targets.view(-1, 1).expand_as(messages)
        return messages.new_zeros(x.size(0), messages.size(1)).scatter_add_(0, index, messages)


class Encoder(nn.Module):
    """A transformer in which keyfold takes one small node, as in most large models."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, 1, 4 * width) for _ in range(depth)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x.cumsum(0)
        for layer in self.layers:
            x = layer(x)
        return x


def exported(
    module: nn.Module, feeds: Feeds, exporter: str = "trace", fixed: bool = False
) -> bytes:
    """`exporter` is "dynamo", or for TorchScript's "trace" or "script", which keeps loops."""
    examples = tuple(torch.from_numpy(each) for each in feeds.values())
    free = {name: range(0 if fixed else max(each.ndim - 1, 1)) for name, each in feeds.items()}
    options: dict[str, Any] = {"input_names": list(feeds), "dynamo": exporter == "dynamo"}
    with warnings.catch_warnings(action="ignore"):
        if exporter == "dynamo":
            for name in ("torch.onnx", "onnxscript", "onnx_ir"):
                logging.getLogger(name).setLevel(logging.ERROR)
            shapes = [dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in free.values()]
            with torch.no_grad():
                program = torch.onnx.export(
                    module.eval(), examples, dynamic_shapes=shapes, verbose=False, **options
                )
            return bytes(program.model_proto.SerializeToString())
        if exporter == "script":
            module = _private.script(module)
        file, axes = io.BytesIO(), {name: list(each) for name, each in free.items()}
        torch.onnx.export(module.eval(), examples, file, dynamic_axes=axes, **options)
        return file.getvalue()
