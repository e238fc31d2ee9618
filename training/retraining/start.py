"""The model that a run starts from: what it settles, and its members made ready for the new classes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from cel_edge.arrays import Mask
from cel_edge.datasets import TrainingSet
from cel_edge.datasets.classes import folded
from cel_edge.datasets.findings import finding_key
from cel_edge.errors import ModelError, SettingError
from cel_edge.fitting.fitted import lists_its_training_images
from cel_edge.model import Model
from cel_edge.model.familiarity import foreign_gates
from cel_edge.model.manifest import FINDING_CLASSES
from cel_edge.progress import Progress

from ..experts.fit import ExpertStart
from ..networks.backbones import Network, build_network
from ..plan import ExpertPlan, Inherited, NetworkPlan
from ..settings import RANDOM_WEIGHTS, Settings
from .stored import StoredMember


class StartModel:
    def __init__(self, model: Model, backbone: str | None) -> None:
        """`backbone` is the name that the user gave, if any."""
        if model.manifest.training is None:
            raise ModelError(
                f"{model.folder}: was imported, and only a model that cel-edge trained can be continued; "
                "give its PyTorch checkpoint with `primary=`"
            )
        self.model = model
        self._method = model.manifest.training.method
        members = [StoredMember(model, index) for index in range(len(model.manifest.members))]
        self._networks = [member for member in members if not member.is_expert]
        self._experts = {
            member.backbone: member for member in members if member.is_expert and member.backbone
        }
        self.backbone = members[0].find_backbone(backbone)
        if backbone and backbone.partition(".")[0] != self.backbone.partition(".")[0]:
            raise SettingError(
                f"{model.folder}: is a {self.backbone}, not a {backbone}; leave out `backbone=`"
            )

    @property
    def colour(self) -> bool:
        return self._networks[0].input.channels == 3

    def fill_in(self, settings: Settings) -> Settings:
        """The settings, with what they leave open as the model has it."""
        read = self.model.read_options(settings.bits, settings.crop)
        last = self._networks[-1]
        method = settings.method or self._method
        changes: dict[str, Any] = {
            "backbone": self.backbone,
            "method": method,
            "size": settings.size or self._networks[0].input.size,
            "bits": read.bits,
            "crop": read.crop,
        }
        if settings.ok_accuracy is None and (promise := self.model.heads[0].promise):
            changes["ok_accuracy"] = promise.rate
        if settings.complements is None and (len(self._networks) > 1 or method == self._method):
            changes["complements"] = len(self._networks) - 1
        if not (settings.layers or settings.freeze or settings.complement_size or settings.recipe == "paper"):
            if last.is_tail and method == "complementary":
                changes["layers"] = "tail"
            elif last.is_tail:
                changes["freeze"] = "trunk"
            elif method == "complementary" and len(self._networks) > 1 and not settings.size:
                changes["complement_size"] = last.input.size
        return replace(settings, **changes)

    def carry_over(self, settings: Settings, data: TrainingSet, progress: Progress) -> Settings:
        """The settings with the model's intended use, if its classes stay. Notes say what else differs."""
        manifest = self.model.manifest
        if data.survey.colour and not self.colour:
            progress.note("The start model sees only grey, so the new one will not see these images' colours")
        if manifest.reading.crop is not None and settings.crop == manifest.reading.crop:
            progress.note("The images are cropped as the start model's were; `crop=` gives another part")
        if settings.intended_use is None and self._same_outputs(data):
            return replace(settings, intended_use=manifest.intended_use)
        return settings

    def cautions(self, settings: Settings, seen: Mask) -> tuple[str, ...]:
        """The safeguards that the new model lacks. `seen` marks the images that this one has recognised."""
        manifest = self.model.manifest
        lines = []
        if foreign_gates(self.model) and settings.foreign is None:
            lines.append(
                "The start model was taught to refuse some foreign images, and the new one is not. "
                "Give them with `foreign=`, here or to cel-edge tune."
            )
        if manifest.targets:
            lines.append(
                "The start model was tuned to a sensitivity, and the new one is not. "
                "Run cel-edge tune with `sensitivity=` again."
            )
        if not (lists_its_training_images(self.model) or seen.any()):
            lines.append(
                "The start model does not record which images it trained on. "
                "If any of these were among them, the figures and the promise of `ok` are too good."
            )
        return tuple(lines)

    def inherited(self, data: TrainingSet) -> Inherited:
        return Inherited(
            networks=len(self._networks), experts=tuple(self._experts), same_outputs=self._same_outputs(data)
        )

    def network(self, index: int, plan: NetworkPlan, data: TrainingSet) -> Network:
        """That member, or else the primary. It keeps what it knows of each class that is still there."""
        old = self._networks[0].network(self.backbone, None)
        if 0 < index < len(self._networks):
            old = self._networks[index].network(self.backbone, old)
        places = self._old_places(data)
        network = build_network(self.backbone, RANDOM_WEIGHTS, len(places), plan.input, plan.dropout)
        state = old.state_dict()
        classifier = set(old.classifier_parameters())
        for name, parameter in old.named_parameters():
            if parameter in classifier:
                state[name] = _rows_at(parameter.detach(), places)
        try:
            network.load_state_dict(state)
        except RuntimeError as error:
            size = self._networks[0].input.size
            raise SettingError(f"{self.model.folder}: works only at {size} px; leave out `size=`") from error
        return network

    def expert(self, plan: ExpertPlan, data: TrainingSet) -> ExpertStart:
        """Its backbone, and its head too if that answers the same questions."""
        expert = self._experts[plan.backbone].expert()
        if not self._same_outputs(data):
            return ExpertStart(expert.encoder)
        for parameter in (expert.head.weight, expert.head.bias):
            parameter.copy_(_rows_at(parameter, self._old_places(data)))
        return ExpertStart(expert.encoder, expert.head)

    def _same_outputs(self, data: TrainingSet) -> bool:
        return None not in self._old_places(data)

    def _old_places(self, data: TrainingSet) -> list[int | None]:
        """For each of the new model's outputs, the old one that means the same."""
        manifest = self.model.manifest
        old = _output_names(manifest.classes, manifest.findings is not None)
        places = {name: place for place, name in enumerate(old)}
        return [places.get(name) for name in _output_names(data.classes, data.findings)]


def _output_names(classes: Sequence[str], findings: bool) -> list[tuple[str, ...]]:
    if findings:
        return [(finding_key(name), answer) for name in classes for answer in FINDING_CLASSES]
    return [(folded(name),) for name in classes]


def _rows_at(values: torch.Tensor, places: Sequence[int | None]) -> torch.Tensor:
    """A new class starts from zeros, as every class of a pretrained backbone does."""
    return torch.stack([torch.zeros_like(values[0]) if place is None else values[place] for place in places])
