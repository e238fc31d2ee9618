"""One training run, once its data is read and its plan is made."""

import copy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import torch

from cel_edge.arrays import Indices
from cel_edge.datasets import TrainingSet, class_indices
from cel_edge.errors import TrainingError
from cel_edge.model import Model, write_model
from cel_edge.model.manifest import Training
from cel_edge.progress import Progress

from .algorithm import guarded_low_margin, low_margin, train_ensemble, train_independent
from .export.assemble import assemble
from .loop.batches import Feed, scoring_batches
from .loop.cache import map_pixels, write_pixels
from .loop.features import has_features, map_features, tail_runs_alone, write_features
from .loop.fit import Fitted, Trainer
from .loop.ranks import Ranks
from .loop.workspace import Workspace
from .networks.backbones import Network, build_network
from .networks.own_primary import check_class_order, load_primary
from .networks.trunk import Trunk, find_stem, find_trunk
from .plan import Plan
from .publish.calibrate import score_validation, with_familiar_images, with_thresholds
from .publish.card import model_card
from .publish.summary import Summary, summarise
from .settings import Settings


@dataclass(frozen=True)
class Job:
    settings: Settings
    data: TrainingSet
    plan: Plan
    record: Training
    device: torch.device
    ranks: Ranks
    progress: Progress

    def trainer(self, workspace: Workspace) -> Trainer:
        """Build the starting network and cache the images."""
        data, plan = self.data, self.plan
        first = self._build()
        trunk, count = find_trunk(first, plan.primary.input), len(data.train)
        frozen = {"none": frozenset[str](), "trunk": trunk.parameters}
        if plan.primary.frozen == "stem":
            frozen["stem"] = find_stem(first, plan.primary.input)
        if not plan.pretrained and plan.primary.frozen != "none":
            self.progress.note(f"The frozen {plan.primary.frozen} has random weights, and will keep them")
        self.progress.note(
            f"Training {plan.backbone} on {self.device.type}: {count:,} images, and "
            f"{len(data.validation):,} for validation"
        )

        def start(index: int) -> Network:
            if index == 0 or plan.pretrained:
                return copy.deepcopy(first)
            torch.manual_seed(np.random.default_rng([plan.seed, index]).integers(2**62))
            network = self._build()
            shared = {name: first.get_parameter(name) for name in frozen[plan.complement.frozen]}
            network.load_state_dict(shared, strict=False)
            return network

        rows = np.concatenate([data.train, data.validation])
        return Trainer(
            plan=plan,
            start=start,
            frozen=frozen,
            feed=self._feed(workspace, rows, first, trunk),
            labels=class_indices([data.survey.samples[row] for row in rows], data.classes),
            train=np.arange(count),
            validation=np.arange(count, len(rows)),
            workspace=workspace,
            progress=self.progress,
            ranks=self.ranks,
        )

    def _build(self) -> Network:
        settings, classes, schedule = self.settings, self.data.classes, self.plan.primary
        if settings.primary:
            return load_primary(self.plan.backbone, settings, classes, schedule.input)
        return build_network(
            self.plan.backbone, settings.weights, len(classes), schedule.input, schedule.gentle
        )

    def _feed(self, workspace: Workspace, rows: Indices, network: Network, trunk: Trunk) -> Feed:
        """The leader writes the caches, while the other ranks wait."""
        settings, plan, folder = self.settings, self.plan, workspace.folder
        inputs = {plan.primary.input, *[plan.complement.input] * (plan.members - 1)}
        self.ranks.gather(None)  # every rank has looked at the old workspace
        if self.ranks.leader:
            workspace.open(self.record.run)
            samples = [self.data.survey.samples[row] for row in rows]
            write_pixels(samples, inputs, folder, settings.read_options, settings.threads, self.progress)
        self.ranks.gather(None)
        feed = Feed(map_pixels(inputs, folder), trunk, self.device)
        if not (plan.caches_features and tail_runs_alone(network, trunk, plan.primary.input)):
            return feed
        if self.ranks.leader and not has_features(folder):
            batches = scoring_batches(plan.primary.input, np.arange(len(rows)))
            tracked = self.progress.track(batches, "Running the trunk", len(batches))
            network.to(self.device).to(memory_format=torch.channels_last)
            write_features(network, trunk, (feed.images(plan.primary.input, b) for b in tracked), folder)
        self.ranks.gather(None)
        return replace(feed, features=map_features(trunk, folder))

    def review(self, finished: Model) -> Summary:
        """The summary of a run that is already published."""
        logits, labels = score_validation(finished, self.data, self.settings, self.progress)
        if finished.cascade.stack:  # its out-of-fold answers are not stored
            _, answers = with_thresholds(finished, self.plan, logits, labels, self.data)
        else:
            answers = finished.cascade.replay(logits).probabilities
        return summarise(finished, logits, answers, labels, self.data)

    def train(self, workspace: Workspace) -> tuple[Trainer, list[Fitted], list[Indices]]:
        trainer = self.trainer(workspace)
        if self.settings.primary:
            check_class_order(
                trainer.fit([], trainer.train).probabilities,
                trainer.labels[trainer.validation],
                self.data.classes,
            )
        if self.plan.method != "complementary":
            return trainer, *train_independent(trainer.train, self.plan.members, trainer.fit)
        select = low_margin if self.plan.paper else partial(guarded_low_margin, trainer.labels)
        return trainer, *train_ensemble(
            trainer.train, self.plan.thresholds, trainer.fit, trainer.margins, select
        )

    def publish(
        self, trainer: Trainer, members: list[Fitted], subsets: list[Indices], folder: Path, overwrite: bool
    ) -> Summary:
        """Export, calibrate and write the model."""
        settings, data, progress = self.settings, self.data, self.progress
        sizes = (np.bincount(trainer.labels[subset], minlength=len(data.classes)) for subset in subsets)
        record = msgspec.structs.replace(self.record, subsets=tuple(tuple(size.tolist()) for size in sizes))
        try:
            model = assemble(trainer, members, data.classes, record)
        except TrainingError as error:
            kept = trainer.workspace.folder
            raise TrainingError(f"{error}. No model was written; the checkpoints are in {kept}") from error
        logits, labels = score_validation(model, data, settings, progress)
        model, answers = with_thresholds(model, self.plan, logits, labels, data)
        model = with_familiar_images(model, data, settings, progress)
        summary = summarise(model, logits, answers, labels, data)
        write_model(model, model_card(settings, self.plan, summary), folder, overwrite)
        return summary
