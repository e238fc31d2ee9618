"""The processes of a run under torchrun. A plain run is the one rank of its own."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed, nn

Value = TypeVar("Value")

_PATIENCE = timedelta(hours=6)  # the others wait while rank 0 prepares images or exports


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    count: int = 1

    @property
    def leader(self) -> bool:
        """Only the leader writes and speaks."""
        return self.rank == 0

    def gather(self, value: Value) -> list[Value]:
        """Every rank's value, on every rank. It also makes each wait for all."""
        values: list[Any] = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return values

    def wait(self) -> None:
        """Until every rank has come this far."""
        self.gather(None)

    def wrap(self, network: nn.Module) -> nn.Module:
        """The network, with its gradients averaged over the ranks."""
        return nn.parallel.DistributedDataParallel(network) if self.count > 1 else network

    def agree(self, network: nn.Module) -> None:
        """Give every rank the leader's batch statistics, which each has moved by its own last batch."""
        for buffer in network.buffers() if self.count > 1 else ():
            distributed.broadcast(buffer, 0)


@contextmanager
def join_ranks(device: torch.device) -> Iterator[Ranks]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Ranks()
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
    try:
        yield Ranks(distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
