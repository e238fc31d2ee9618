"""Train one member, an epoch at a time, and keep its best epoch."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cel_edge.arrays import Floats, Indices, Logits
from cel_edge.errors import TrainingError
from cel_edge.fitting.calibration import balanced_loss, fit_temperature
from cel_edge.model.cascade import margin, softmax
from cel_edge.progress import Progress

from ..algorithm import with_replay
from ..networks.backbones import Network
from ..networks.trunk import start_training
from ..plan import Plan, Schedule
from .augment import augment
from .batches import Feed, scoring_batches
from .optimizer import Descent
from .ranks import Ranks
from .workspace import Workspace

# The share of the epochs, at the end, from which the best is chosen. Before that the learning rate is high,
# and an epoch that wins on a small validation set has mostly been lucky.
_JUDGED = 0.2


@dataclass(frozen=True)
class Fitted:
    network: Network
    schedule: Schedule
    probabilities: Floats  # on the validation images, with a fitted temperature


@dataclass(frozen=True)
class Trainer:
    """What all members of a run share. Indices refer to the rows of `feed` and `labels`."""

    plan: Plan
    start: Callable[[int], Network]  # a new network for the member with this index
    frozen: Mapping[str, frozenset[str]]  # the parameters that each `Schedule.frozen` stands for
    feed: Feed
    labels: Indices
    train: Indices
    validation: Indices
    workspace: Workspace
    progress: Progress
    ranks: Ranks = field(default_factory=Ranks)

    def fit(self, earlier: Sequence[Fitted], samples: Indices) -> Fitted:
        """The member after `earlier`, trained on `samples`."""
        index = len(earlier)
        schedule = self.plan.complement if earlier else self.plan.primary
        parents = earlier if self.plan.method == "complementary" else []
        network = copy.deepcopy(parents[-1].network) if parents else self.start(index)
        network.to(self.feed.device).to(memory_format=torch.channels_last)
        if not len(samples):
            self.progress.note(f"X_{index} is empty, so complement {index} is a copy of the member before it")
        elif schedule.epochs:
            self._train(network, schedule, index, parents, samples)
            # The model stores weights in half precision. Rounding here makes that lossless.
            for parameter in network.parameters():
                if parameter.requires_grad and parameter.ndim > 1:
                    parameter.data.copy_(parameter.data.half())
            network.zero_grad()
        return Fitted(network, schedule, self._validate(network, schedule))

    def margins(self, member: Fitted, samples: Indices) -> Floats:
        return margin(softmax(self.logits(member.network, member.schedule, samples)))

    def logits(self, network: Network, schedule: Schedule, samples: Indices) -> Logits:
        """Each rank scores a share, and all get the same whole, so that they make the same choices."""
        network.eval()
        parts = []
        for rows in scoring_batches(
            schedule.input, np.array_split(samples, self.ranks.count)[self.ranks.rank]
        ):
            with torch.no_grad(), self.feed.batch(network, schedule.input, rows) as images:
                parts.append(network(images))
        own = torch.cat(parts).cpu().numpy() if parts else np.zeros((0, self.labels.max() + 1), np.float32)
        return np.concatenate(self.ranks.gather(own))

    def _train(
        self, network: Network, schedule: Schedule, index: int, parents: Sequence[Fitted], samples: Indices
    ) -> None:
        """Leave the network at its best epoch."""
        name, ranks = f"Complement {index}" if index else "Primary", self.ranks
        replay, balanced = bool(parents) and not self.plan.paper, not (parents and self.plan.paper)
        start_training(network, self.frozen[schedule.frozen], schedule.tail_only)
        steps = len(self._batches(schedule, index, samples, replay, epoch=0))
        descent = Descent(network, schedule, schedule.epochs * steps, self.feed.device, ranks)
        done = 0
        best: dict[str, Any] = {"loss": math.inf, "epoch": 0}
        if state := self.workspace.load(index):
            done, best = state["epochs"], state["best"]
            network.load_state_dict(state["network"])
            descent.restore(state["descent"])

        remaining = range(done * steps, schedule.epochs * steps)
        for step in self.progress.track(remaining, name, len(remaining)):
            epoch, place = divmod(step, steps)
            if place == 0:
                batches = self._batches(schedule, index, samples, replay, epoch)
                class_weights = self._class_weights(batches, balanced)
                start_training(network, self.frozen[schedule.frozen], schedule.tail_only)
            rows = batches[place, ranks.rank]
            with self.feed.batch(network, schedule.input, rows) as images:
                labels = self.feed.on_device(self.labels[rows])
                descent.step(step, augment(images, schedule.augment), labels, class_weights)
            if place == steps - 1:
                ranks.agree(network)
                if self.plan.paper or epoch + 1 > (1 - _JUDGED) * schedule.epochs:
                    # A complement is judged by what it adds to the members before it.
                    together = [
                        self._validate(network, schedule),
                        *(member.probabilities for member in parents),
                    ]
                    loss = balanced_loss(np.mean(together, axis=0), self.labels[self.validation])
                    if loss <= best["loss"]:
                        weights = copy.deepcopy(network.state_dict())
                        best = {"loss": loss, "epoch": epoch + 1, "network": weights}
                if ranks.leader:
                    progress = {"epochs": epoch + 1, "best": best}
                    self.workspace.save(
                        index, progress | {"network": network.state_dict(), "descent": descent.state()}
                    )
        if not best["epoch"]:
            raise TrainingError(f"{name}: training diverged; try another backbone or seed")
        network.load_state_dict(best["network"])

    def _batches(self, schedule: Schedule, index: int, samples: Indices, replay: bool, epoch: int) -> Indices:
        """Steps × ranks × images. Seeds the epoch, so that a resumed run is the same as an unbroken one."""
        rng = np.random.default_rng([self.plan.seed, index, epoch])
        torch.manual_seed(rng.integers(2**62) + self.ranks.rank)
        order = with_replay(samples, self.train, rng) if replay else rng.permutation(samples)
        steps = math.ceil(len(order) / (self.ranks.count * schedule.batch))
        return np.resize(order, (steps, self.ranks.count, schedule.batch))

    def _class_weights(self, samples: Indices, balanced: bool) -> Tensor:
        counts = np.bincount(self.labels[samples.ravel()], minlength=self.labels.max() + 1)
        weights = samples.size / np.count_nonzero(counts) / np.maximum(counts, 1)
        return self.feed.on_device(weights if balanced else np.ones(len(counts))).float()

    def _validate(self, network: Network, schedule: Schedule) -> Floats:
        logits = self.logits(network, schedule, self.validation)
        return softmax(logits / fit_temperature(logits, self.labels[self.validation]))
