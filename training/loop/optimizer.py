"""Gradient descent on one network: AdamW on one cycle, in mixed precision on a GPU."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cel_edge.arrays import Indices

from ..networks.backbones import Network
from ..plan import NetworkPlan
from .ranks import Ranks

Loss = Callable[[nn.Module, Indices], Tensor]  # the mean loss of a network on these rows

_WARM_UP = 0.15
_DEPTHS = 4  # steps, in which the rate rises from the first layer to the last
_WEIGHT_DECAY = 0.05
_FIRST_LOSS_SCALE = 2.0**12
# A step whose gradients overflow in half precision changes nothing. While the loss scale finds its level,
# such a step is taken again. Later they are rare, and to look for them would make the CPU wait for the GPU.
_WATCHED_STEPS = 200
_MOST_ATTEMPTS = 16
_SMALLEST_PART = 2  # images; batch normalisation needs two


class Descent:
    def __init__(
        self, network: Network, plan: NetworkPlan, steps: int, device: torch.device, ranks: Ranks
    ) -> None:
        rate = plan.learning_rate * math.sqrt(ranks.count)  # each step sees that many batches
        groups: dict[tuple[float, float], list[Tensor]] = {}
        classifier = set(network.classifier_parameters())
        trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
        for place, parameter in enumerate(trained):
            depth = round(_DEPTHS * place / len(trained)) / _DEPTHS
            peak = rate * (
                plan.classifier_rate if parameter in classifier else plan.early_rate ** (1 - depth)
            )
            decay = _WEIGHT_DECAY if parameter.ndim > 1 else 0.0
            groups.setdefault((peak, decay), []).append(parameter)
        self._optimizer = torch.optim.AdamW(
            [{"params": each, "peak": peak, "weight_decay": decay} for (peak, decay), each in groups.items()],
            fused=True,
        )
        self._network = ranks.wrap(network)
        self._steps = steps
        self._ranks = ranks
        self._scaler = torch.amp.GradScaler(device.type, _FIRST_LOSS_SCALE, enabled=device.type != "cpu")
        self.parts = 1  # into which a batch is divided, so that each fits the GPU's memory

    def step(self, number: int, rows: Indices, loss: Loss) -> None:
        for group in self._optimizer.param_groups:
            group["lr"] = group["peak"] * _one_cycle((number + 0.5) / self._steps)
        if number >= _WATCHED_STEPS:
            self._update(rows, loss)
            return
        for _ in range(_MOST_ATTEMPTS):
            scale = self._scaler.get_scale()
            self._update(rows, loss)
            if self._scaler.get_scale() >= scale:  # an overflow lowers it
                return

    def state(self) -> dict[str, Any]:
        return {"optimizer": self._optimizer.state_dict(), "scaler": self._scaler.state_dict()}

    def restore(self, state: dict[str, Any]) -> None:
        self._optimizer.load_state_dict(state["optimizer"])
        if state["scaler"]:  # empty if it was saved on the CPU
            self._scaler.load_state_dict(state["scaler"])

    def _update(self, rows: Indices, loss: Loss) -> None:
        while not self._find_gradients(rows, loss):
            self.parts *= 2
        self._scaler.step(self._optimizer)
        self._scaler.update()

    def _find_gradients(self, rows: Indices, loss: Loss) -> bool:
        """False if the memory ran out, and smaller parts may help."""
        self._optimizer.zero_grad()
        try:
            for part in np.array_split(rows, self.parts):
                share = loss(self._network, part) * (len(part) / len(rows))
                self._scaler.scale(share).backward()  # type: ignore[no-untyped-call]
        except torch.OutOfMemoryError:
            # Ranks exchange gradients during the pass, so one of them cannot take it again alone.
            if self._ranks.count > 1 or len(rows) < 2 * self.parts * _SMALLEST_PART:
                raise
            return False
        return True


def _one_cycle(done: float) -> float:
    if done < _WARM_UP:
        return done / _WARM_UP
    return (1 + math.cos(math.pi * (done - _WARM_UP) / (1 - _WARM_UP))) / 2
