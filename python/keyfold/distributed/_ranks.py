"""The processes that hold the shards, and the one collective that moves bytes between them."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Replicate, Shard


class Ranks:
    """The ranks along the mesh axis that shards the rows of `x`, for the operator `where`."""

    def __init__(self, where: str, x: object, mesh: DeviceMesh | None) -> None:
        self.where = f"distributed.{where}"
        if isinstance(x, DTensor):
            if mesh is not None and mesh != x.device_mesh:
                raise ValueError(f"{self.where}: x is a DTensor on another mesh; leave mesh out")
            self.mesh, self.placements = x.device_mesh, tuple(x.placements)
        else:
            self.mesh, self.placements = mesh or self._world(x), (Shard(0),)
        others = [each for each in self.placements if each != Replicate()]
        if others != [Shard(0)] or len(self.placements) != self.mesh.ndim:
            raise ValueError(
                f"{self.where}: x has the placements {list(self.placements)} on a mesh of rank "
                f"{self.mesh.ndim}; it must have Shard(0) on one axis and Replicate() on any other"
            )
        self._group = self.mesh.get_group(self.placements.index(Shard(0)))
        self.rank: int = dist.get_rank(self._group)
        self.size: int = dist.get_world_size(self._group)
        self.device = torch.empty(0, device=self.mesh.device_type).device

    def _world(self, x: object) -> DeviceMesh:
        if not dist.is_initialized():
            raise RuntimeError(
                f"{self.where}: there is no process group; start the program with torchrun and "
                "call torch.distributed.init_process_group() first"
            )
        device_type = x.device.type if isinstance(x, Tensor) else "cpu"
        return DeviceMesh.from_group(dist.group.WORLD, device_type)

    def local(self, argument: str, value: Any) -> Tensor:
        """Return this rank's rows of an argument."""
        if isinstance(value, DTensor):
            if (value.device_mesh, tuple(value.placements)) != (self.mesh, self.placements):
                raise ValueError(
                    f"{argument} has the placements {list(value.placements)} on "
                    f"{value.device_mesh}; it must have {list(self.placements)} on {self.mesh}"
                )
            return value.to_local()
        if not isinstance(value, Tensor):
            raise TypeError(
                f"{argument} is of type {type(value).__name__}; "
                "pass a DTensor, or this rank's rows as a PyTorch tensor"
            )
        if value.device != self.device:
            raise TypeError(f"{argument} is on {value.device}; move it to {self.device}")
        return value

    def bounds(self, length: int) -> list[int]:
        """Return where each rank's part of an axis begins, as DTensor cuts it, and the end."""
        chunk = -(-length // self.size)
        return [min(rank * chunk, length) for rank in range(self.size + 1)]

    def exchange(self, rows: Tensor, sends: Sequence[int], receives: Sequence[int]) -> Tensor:
        """Send consecutive runs of rows to the ranks in turn; return theirs, in rank order.

        Every rank hears from every other directly, so each notices one that has died. The rows
        travel as bytes, because no back end takes every type.
        """
        received = rows.new_empty((sum(receives), *rows.shape[1:]))
        width = math.prod(rows.shape[1:]) * rows.itemsize
        sizes = [count * width for count in receives], [count * width for count in sends]
        try:
            dist.all_to_all_single(_bytes(received), _bytes(rows), *sizes, group=self._group)
        except RuntimeError as error:
            raise RuntimeError(
                f"{self.where}: another rank has died, or has not made this call in time: {error}"
            ) from error
        return received

    def trade(self, messages: Sequence[Sequence[int]]) -> list[list[int]]:
        """Send each rank its list of integers; return the list that each sent here."""
        table = torch.tensor(messages, dtype=torch.int64, device=self.device)
        return list(self.exchange(table, [1] * self.size, [1] * self.size).tolist())

    def gather(self, rows: Tensor, counts: Sequence[int]) -> Tensor:
        """Return all ranks' rows, given how many each has."""
        return self.exchange(torch.cat([rows] * self.size), [len(rows)] * self.size, counts)

    def assemble(self, owned: Tensor, length: int) -> Tensor:
        """Return the whole of a result of which this rank has its own part."""
        bounds = self.bounds(length)
        return self.gather(owned, [end - begin for begin, end in itertools.pairwise(bounds)])

    def wrap(self, local: Tensor, length: int, replicate: bool) -> DTensor:
        shape = torch.Size((length, *local.shape[1:]))
        placements = [Replicate()] * self.mesh.ndim if replicate else self.placements
        stride = torch.empty(shape, device="meta").stride()
        return DTensor.from_local(local, self.mesh, placements, shape=shape, stride=stride)


def _bytes(rows: Tensor) -> Tensor:
    dense = rows.resolve_conj().resolve_neg().contiguous()
    return dense.as_strided([dense.numel()], [1]).view(torch.uint8)
