"""Gradient descent on one network: AdamW on one cycle, in mixed precision on CUDA."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .networks import Network
from .plan import Schedule
from .ranks import Ranks

_WARM_UP = 0.15
_WEIGHT_DECAY = 0.05

# Gentle descent spares pretrained features. The new classifier learns fast, the layers under it more slowly
# the earlier they are, and smoothed labels stop the push on images that are already right.
_CLASSIFIER_RATE = 5.0
_LAYER_RATES = (0.24, 0.3, 0.4, 0.5, 0.65, 0.85)
_SMOOTHING = 0.1


class Descent:
    def __init__(
        self, network: Network, schedule: Schedule, steps: int, device: torch.device, ranks: Ranks
    ) -> None:
        rate = schedule.learning_rate * math.sqrt(ranks.count)  # each step sees that many batches
        groups: dict[tuple[float, float], list[Tensor]] = {}
        for parameter, share in rate_shares(network, schedule.gentle).items():
            groups.setdefault((rate * share, _WEIGHT_DECAY * (parameter.ndim > 1)), []).append(parameter)
        self._optimizer = torch.optim.AdamW(
            [{"params": each, "peak": peak, "weight_decay": decay} for (peak, decay), each in groups.items()],
            fused=True,
        )
        self._network, self._steps = ranks.wrap(network), steps
        self._smoothing = _SMOOTHING * schedule.gentle
        self._scaler = torch.amp.GradScaler(device.type, enabled=device.type == "cuda")

    def step(self, number: int, images: Tensor, labels: Tensor, class_weights: Tensor) -> None:
        for group in self._optimizer.param_groups:
            group["lr"] = group["peak"] * _one_cycle((number + 0.5) / self._steps)
        with torch.autocast(images.device.type, enabled=self._scaler.is_enabled()):
            logits = self._network(images)
            losses = functional.cross_entropy(
                logits, labels, reduction="none", label_smoothing=self._smoothing
            )
        # Weighted by image: PyTorch's own weights would also tilt the smoothing towards the rare classes.
        loss = (losses * class_weights[labels]).mean()
        self._optimizer.zero_grad()
        self._scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
        self._scaler.step(self._optimizer)
        self._scaler.update()

    def state(self) -> dict[str, Any]:
        return {"optimizer": self._optimizer.state_dict(), "scaler": self._scaler.state_dict()}

    def restore(self, state: dict[str, Any]) -> None:
        self._optimizer.load_state_dict(state["optimizer"])
        if state["scaler"]:  # empty if it was saved on the CPU
            self._scaler.load_state_dict(state["scaler"])


def rate_shares(network: Network, gentle: bool) -> dict[Tensor, float]:
    """Each parameter's multiple of the learning rate. timm lists parameters from the input to the output."""
    parameters: list[Tensor] = list(network.parameters())
    if not gentle:
        return dict.fromkeys(parameters, 1.0)
    shares = {p: _LAYER_RATES[at * len(_LAYER_RATES) // len(parameters)] for at, p in enumerate(parameters)}
    return shares | dict.fromkeys(network.classifier_parameters(), _CLASSIFIER_RATE)


def _one_cycle(done: float) -> float:
    if done < _WARM_UP:
        return done / _WARM_UP
    return (1 + math.cos(math.pi * (done - _WARM_UP) / (1 - _WARM_UP))) / 2
