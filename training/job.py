"""One training run, once its data is read and its plan is made: build the members, and fit them."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from cel_edge.arrays import Floats, Indices, Mask
from cel_edge.datasets import Sample, TrainingSet
from cel_edge.model.manifest import Training
from cel_edge.progress import Progress

from .algorithm import guarded_low_margin, low_margin, site_repeats, train_ensemble, train_independent
from .experts.fit import ExpertStart, FittedExpert, fit_experts
from .loop.batches import Feed, scoring_batches
from .loop.cache import PixelCache
from .loop.features import has_features, map_features, tail_runs_alone, write_features
from .loop.fit import Fitted, Trainer
from .loop.ranks import Ranks
from .loop.workspace import Workspace
from .networks.backbones import Network, build_network
from .networks.expert import build_encoder
from .networks.own_primary import check_class_order, load_primary
from .networks.trunk import Trunk, find_stem, find_trunk
from .orientation import choose_augment
from .plan import ExpertPlan, Plan
from .retraining.start import StartModel
from .settings import Settings
from .targets import targets_of


@dataclass(frozen=True)
class Trained:
    trainer: Trainer
    networks: list[Fitted]
    experts: list[FittedExpert]
    subsets: list[Indices]  # the rows that each member was fitted on, the experts last


@dataclass(frozen=True, kw_only=True)
class Job:
    settings: Settings
    data: TrainingSet
    plan: Plan
    record: Training
    start: StartModel | None
    seen: Mask  # the rows of the survey whose patients `start` trained on
    foreign: list[Sample]
    device: torch.device
    ranks: Ranks
    progress: Progress

    @cached_property
    def rows(self) -> Indices:
        """The survey's row for each of the trainer's: the training images, then the validation images."""
        return np.concatenate([self.data.train, self.data.validation])

    @cached_property
    def sites(self) -> Indices:
        """For each row of the survey, its set's place among those that were given."""
        names = [sample.site for sample in self.data.survey.samples]
        places = {name: place for place, name in enumerate(dict.fromkeys(names))}
        return np.array([places[name] for name in names])

    @property
    def has_fresh_evidence(self) -> bool:
        return not self.seen[self.data.validation].any()

    def train(self, workspace: Workspace) -> Trained:
        """Every rank trains the networks. The leader alone fits the experts, and the others get none."""
        first = self._build(0)
        # Before any training, so that weights which cannot be had cost no wait.
        starts = [self._expert_start(plan) for plan in self.plan.experts if self.ranks.leader]
        trainer = self._trainer(first, workspace)
        if self.plan.primary.start == "own":
            probabilities = trainer.fit([], trainer.train).probabilities[:, 0]
            check_class_order(probabilities, trainer.targets.values[trainer.validation, 0], self.data.classes)
        networks, subsets = self._train_networks(trainer)
        experts = []
        if self.plan.experts:
            logits = trainer.logits(networks[0].network, networks[0].plan, trainer.train)
            for member in networks:
                member.network.cpu()  # the GPU's memory is the experts' now
            if self.ranks.leader:
                patients = self.data.survey.clusters[self.data.train]
                experts = fit_experts(trainer, starts, logits, patients, self.sites[self.data.train])
        return Trained(trainer, networks, experts, subsets + [expert.rows for expert in experts])

    def _train_networks(self, trainer: Trainer) -> tuple[list[Fitted], list[Indices]]:
        chain = [plan for plan in self.plan.networks if plan.threshold is not None]
        if not chain:
            return train_independent(trainer.train, len(self.plan.networks), trainer.fit)

        def select(rows: Indices, margins: Floats, threshold: float) -> Indices:
            if chain[0].topped_up:
                return guarded_low_margin(trainer.targets.values, rows, margins, threshold)
            return low_margin(rows, margins, threshold)

        thresholds = [plan.threshold for plan in chain if plan.threshold is not None]
        return train_ensemble(trainer.train, thresholds, trainer.fit, trainer.margins, select)

    def _trainer(self, first: Network, workspace: Workspace) -> Trainer:
        primary = self.plan.primary
        trunk = find_trunk(first, primary.input)
        frozen = {"none": frozenset[str](), "trunk": trunk.parameters}
        if primary.frozen == "stem":
            frozen["stem"] = find_stem(first, primary.input)
        if primary.start == "random" and primary.frozen != "none":
            self.progress.note(f"The frozen {primary.frozen} has random weights, and will keep them")
        count = len(self.data.train)
        self.progress.note(
            f"Training {primary.backbone} on {self.device.type}: {count:,} images, and "
            f"{len(self.data.validation):,} for validation"
        )

        def start(index: int) -> Network:
            plan = self.plan.networks[index]
            if index == 0 or plan.start == "pretrained":
                return copy.deepcopy(first)
            torch.manual_seed(np.random.default_rng([self.plan.seed, index]).integers(2**62))
            network = self._build(index)
            if plan.start == "random":
                shared = {name: first.get_parameter(name) for name in frozen[plan.frozen]}
                network.load_state_dict(shared, strict=False)
            return network

        feed = self._feed(workspace, first, trunk)
        return Trainer(
            plan=self._with_chosen_augment(first, feed),
            start=start,
            frozen=frozen,
            feed=feed,
            targets=targets_of(self.data)[self.rows],
            repeats=site_repeats(self.sites[self.data.train]),
            train=np.arange(count),
            validation=np.arange(count, len(self.rows)),
            workspace=workspace,
            progress=self.progress,
            ranks=self.ranks,
        )

    def _with_chosen_augment(self, network: Network, feed: Feed) -> Plan:
        if not (self.plan.chooses_augment and self.data.survey.colour):  # a start model may set the channels
            return self.plan
        targets = targets_of(self.data)[self.data.train]
        patients = self.data.survey.clusters[self.data.train]
        kind = choose_augment(network, feed, self.plan.primary.input, targets, patients, self.plan.seed)
        kind = self.ranks.gather(kind)[0]
        self.progress.note(f"From how the classes fare in a mirror and when turned, `augment=` is {kind}")
        return self.plan.with_augment(kind)

    def _build(self, index: int) -> Network:
        plan = self.plan.networks[index]
        if plan.start == "own":
            return load_primary(plan.backbone, self.settings, self.data.classes, plan.input)
        if self.start:
            return self.start.network(index, plan, self.data)
        outputs = targets_of(self.data).outputs
        return build_network(plan.backbone, self.settings.weights, outputs, plan.input, plan.dropout)

    def _expert_start(self, plan: ExpertPlan) -> ExpertStart:
        if self.start and plan.start == "stored":
            return self.start.expert(plan, self.data)
        return ExpertStart(build_encoder(plan.backbone, plan.input))

    def _feed(self, workspace: Workspace, network: Network, trunk: Trunk) -> Feed:
        """The leader writes the caches, while the other ranks wait."""
        cache = PixelCache(
            samples=[self.data.survey.samples[row] for row in self.rows],
            inputs=[member.input for member in self.plan.members],
            options=self.settings.read_options,
            trim_borders=self.plan.trim_borders,
            threads=self.settings.threads,
            folder=workspace.folder,
        )
        cached = [member.input for member in self.plan.networks]
        if self.ranks.leader:
            workspace.open(self.record.run)
            cache.write(cached, self.progress)
        self.ranks.wait()
        cache.open(cached)
        feed = Feed(cache, trunk, self.device)
        spec = self.plan.primary.input
        if not (self.plan.caches_features and tail_runs_alone(network, trunk, spec)):
            return feed
        if self.ranks.leader and not has_features(workspace.folder):
            batches = scoring_batches(spec, np.arange(len(self.rows)))
            tracked = self.progress.track(batches, "Running the trunk", len(batches))
            network.to(self.device).to(memory_format=torch.channels_last)
            write_features(network, trunk, (feed.images(spec, rows) for rows in tracked), workspace.folder)
        self.ranks.wait()
        return replace(feed, features=map_features(trunk, workspace.folder))
