"""Gradient descent on one network: AdamW on one cycle, in mixed precision on CUDA."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..networks.backbones import Network
from ..plan import Schedule
from .ranks import Ranks

_WARM_UP = 0.15
_WEIGHT_DECAY = 0.05
_CLASSIFIER_RATE = 3.0  # a new classifier must catch up before it pulls pretrained features out of shape


class Descent:
    def __init__(
        self, network: Network, schedule: Schedule, steps: int, device: torch.device, ranks: Ranks
    ) -> None:
        rate = schedule.learning_rate * math.sqrt(ranks.count)  # each step sees that many batches
        groups: dict[tuple[float, float], list[Tensor]] = {}
        classifier = set(network.classifier_parameters() if schedule.gentle else ())
        for parameter in network.parameters():
            peak = rate * _CLASSIFIER_RATE if parameter in classifier else rate
            groups.setdefault((peak, _WEIGHT_DECAY * (parameter.ndim > 1)), []).append(parameter)
        self._optimizer = torch.optim.AdamW(
            [{"params": each, "peak": peak, "weight_decay": decay} for (peak, decay), each in groups.items()],
            fused=True,
        )
        self._network, self._steps = ranks.wrap(network), steps
        self._scaler = torch.amp.GradScaler(device.type, enabled=device.type == "cuda")

    def step(self, number: int, images: Tensor, labels: Tensor, class_weights: Tensor) -> None:
        for group in self._optimizer.param_groups:
            group["lr"] = group["peak"] * _one_cycle((number + 0.5) / self._steps)
        with torch.autocast(images.device.type, enabled=self._scaler.is_enabled()):
            losses = functional.cross_entropy(self._network(images), labels, class_weights, reduction="none")
        self._optimizer.zero_grad()
        self._scaler.scale(losses.mean()).backward()  # type: ignore[no-untyped-call]
        self._scaler.step(self._optimizer)
        self._scaler.update()

    def state(self) -> dict[str, Any]:
        return {"optimizer": self._optimizer.state_dict(), "scaler": self._scaler.state_dict()}

    def restore(self, state: dict[str, Any]) -> None:
        self._optimizer.load_state_dict(state["optimizer"])
        if state["scaler"]:  # empty if it was saved on the CPU
            self._scaler.load_state_dict(state["scaler"])


def _one_cycle(done: float) -> float:
    if done < _WARM_UP:
        return done / _WARM_UP
    return (1 + math.cos(math.pi * (done - _WARM_UP) / (1 - _WARM_UP))) / 2
