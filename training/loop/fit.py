"""Train one member, an epoch at a time, and keep its best epoch."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cel_edge.arrays import Floats, Indices, Logits
from cel_edge.errors import TrainingError
from cel_edge.progress import Progress

from ..algorithm import with_replay
from ..networks.backbones import Network, round_to_half
from ..networks.trunk import copy_trunk, start_training
from ..plan import NetworkPlan, Plan
from ..targets import Targets
from .augment import augment
from .batches import Feed, scoring_batches
from .optimizer import Descent
from .ranks import Ranks
from .workspace import Workspace


@dataclass(frozen=True)
class Fitted:
    network: Network
    plan: NetworkPlan
    probabilities: Floats  # validation images × heads × classes, with fitted temperatures


@dataclass(frozen=True, kw_only=True)
class Trainer:
    """What all members of a run share. Indices refer to the rows of `feed`, `targets` and `repeats`."""

    plan: Plan
    start: Callable[[int], Network]  # a new network for the member with this index, unless it has a parent
    frozen: Mapping[str, frozenset[str]]  # the parameters that each `NetworkPlan.frozen` stands for
    feed: Feed
    targets: Targets
    repeats: Indices  # how often each image comes up in an epoch
    train: Indices
    validation: Indices
    workspace: Workspace
    progress: Progress
    ranks: Ranks = field(default_factory=Ranks)

    def fit(self, earlier: Sequence[Fitted], rows: Indices) -> Fitted:
        """The member after `earlier`, trained on `rows`."""
        index = len(earlier)
        plan = self.plan.networks[index]
        network = copy.deepcopy(earlier[-1].network) if plan.start == "parent" else self.start(index)
        if earlier and plan.shares_trunk:
            copy_trunk(earlier[0].network, network, self.frozen["trunk"])
        network.to(self.feed.device).to(memory_format=torch.channels_last)
        if not len(rows):
            self.progress.note(
                f"X_{index} is empty, so complement {index} keeps the weights that it starts from"
            )
        elif plan.epochs:
            # A complement of Algorithm 1 is judged by what it adds to the members before it.
            self._train(network, index, [] if plan.threshold is None else earlier, rows)
            round_to_half(parameter for parameter in network.parameters() if parameter.requires_grad)
            network.zero_grad()
        return Fitted(network, plan, self._validate(network, plan))

    def margins(self, member: Fitted, rows: Indices) -> Floats:
        return self.targets[rows].margins(self.logits(member.network, member.plan, rows))

    def logits(self, network: Network, plan: NetworkPlan, rows: Indices) -> Logits:
        """Each rank scores a share, and all get the same whole, so that they make the same choices."""
        network.eval()
        parts = [torch.zeros(0, self.targets.outputs, device=self.feed.device)]
        for batch in scoring_batches(plan.input, np.array_split(rows, self.ranks.count)[self.ranks.rank]):
            with torch.no_grad(), self.feed.batch(network, plan.input, batch) as images:
                parts.append(network(images))
        return np.concatenate(self.ranks.gather(torch.cat(parts).cpu().numpy()))

    def _train(self, network: Network, index: int, others: Sequence[Fitted], rows: Indices) -> None:
        """Leave the network at the epoch where its mean with `others` was best."""
        plan = self.plan.networks[index]
        name = f"Complement {index}" if index else "Primary"
        start_training(network, self.frozen[plan.frozen], plan.shares_trunk)
        steps = len(self._batches(index, rows, epoch=0))
        descent = Descent(network, plan, plan.epochs * steps, self.feed.device, self.ranks)
        done = 0
        best: dict[str, Any] = {"loss": math.inf, "epoch": 0}
        if state := self.workspace.load(index):
            done = state["epochs"]
            best = state["best"]
            network.load_state_dict(state["network"])
            descent.restore(state["descent"])

        remaining = range(done * steps, plan.epochs * steps)
        for step in self.progress.track(remaining, name, len(remaining)):
            epoch, place = divmod(step, steps)
            if place == 0:
                batches = self._batches(index, rows, epoch)
                loss = partial(self._loss, network, plan, self._class_weights(plan, batches))
                start_training(network, self.frozen[plan.frozen], plan.shares_trunk)
            descent.step(step, batches[place, self.ranks.rank], loss)
            if place == steps - 1:
                self.ranks.agree(network)
                if epoch + 1 > (1 - plan.judged_share) * plan.epochs:
                    best = self._better(best, network, plan, others, epoch + 1)
                if self.ranks.leader:
                    weights = {"network": network.state_dict(), "descent": descent.state()}
                    self.workspace.save(index, {"epochs": epoch + 1, "best": best, **weights})
        if descent.parts > 1:
            self.progress.note(
                f"{name}: a batch of {plan.batch} was too large for the GPU's memory, "
                f"so each was run in {descent.parts} parts"
            )
        if not best["epoch"]:
            raise TrainingError(f"{name}: training diverged; try another backbone or seed")
        network.load_state_dict(best["network"])

    def _better(
        self, best: dict[str, Any], network: Network, plan: NetworkPlan, others: Sequence[Fitted], epoch: int
    ) -> dict[str, Any]:
        together = [self._validate(network, plan), *(member.probabilities for member in others)]
        loss = self.targets[self.validation].loss(np.mean(together, axis=0))
        if loss <= best["loss"]:
            return {"loss": loss, "epoch": epoch, "network": copy.deepcopy(network.state_dict())}
        return best

    def _batches(self, index: int, rows: Indices, epoch: int) -> Indices:
        """Steps × ranks × images. Seeds the epoch, so that a resumed run is the same as an unbroken one."""
        plan = self.plan.networks[index]
        rng = np.random.default_rng([self.plan.seed, index, epoch])
        torch.manual_seed(rng.integers(2**62) + self.ranks.rank)
        own = np.repeat(rows, self.repeats[rows])
        if plan.replay:
            order = with_replay(own, np.repeat(self.train, self.repeats[self.train]), rng)
        else:
            order = rng.permutation(own)
        steps = math.ceil(len(order) / (self.ranks.count * plan.batch))
        return np.resize(order, (steps, self.ranks.count, plan.batch))

    def _class_weights(self, plan: NetworkPlan, batches: Indices) -> Floats:
        """Heads × classes."""
        weights = self.targets[batches.ravel()].class_weights()
        return weights if plan.balanced else np.ones_like(weights)

    def _loss(
        self, network: Network, plan: NetworkPlan, class_weights: Floats, wrapped: nn.Module, rows: Indices
    ) -> Tensor:
        """The mean over images and heads, to which an unknown answer adds nothing."""
        device = self.feed.device
        targets = self.targets[rows]
        labels = self.feed.on_device(np.maximum(targets.values, 0).ravel())
        weights = self.feed.on_device(targets.pick(class_weights).astype(np.float32).ravel())
        with self.feed.batch(network, plan.input, rows) as images:
            changed = augment(images, plan.augment)
            with torch.autocast(device.type, torch.float16, enabled=device.type != "cpu"):
                logits = wrapped(changed)
        losses = functional.cross_entropy(
            logits.float().reshape(-1, targets.classes), labels, reduction="none"
        )
        return (losses * weights).mean()

    def _validate(self, network: Network, plan: NetworkPlan) -> Floats:
        return self.targets[self.validation].calibrated(self.logits(network, plan, self.validation))
