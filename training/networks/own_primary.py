"""A user's own timm checkpoint as the primary."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import timm
import torch

from cel_edge.arrays import Floats, Indices
from cel_edge.datasets import match_classes
from cel_edge.errors import SettingError
from cel_edge.model.manifest import PixelInput

from ..settings import RANDOM_WEIGHTS, Settings
from .backbones import Network, backbone_config, build_network


def _state(settings: Settings) -> dict[str, Any]:
    try:
        return dict(timm.models.load_state_dict(os.fspath(settings.primary or "")))
    except Exception as error:  # safetensors, pickle and torch each raise their own
        raise SettingError(
            f"{settings.primary}: not a timm checkpoint; save the network's state_dict()"
        ) from error


def checkpoint_channels(settings: Settings) -> int:
    first = _state(settings).get(f"{backbone_config(settings.backbone or '').first_conv}.weight")
    return 3 if first is None else int(first.shape[1])


def load_primary(backbone: str, settings: Settings, classes: Sequence[str], spec: PixelInput) -> Network:
    """The checkpoint's network, with its outputs in the order of `classes`."""
    named = match_classes(settings.classes or (), classes)
    if sorted(named) != list(range(len(classes))):
        raise SettingError(
            f"`classes=` must name each of {', '.join(classes)} once, in the checkpoint's order"
        )
    network = build_network(backbone, RANDOM_WEIGHTS, len(classes), spec)
    try:
        network.backbone.load_state_dict(_state(settings))
    except RuntimeError as error:
        cause = " ".join(str(error).split())[:300]
        raise SettingError(
            f"{settings.primary}: is not a {backbone} of {len(classes)} classes ({cause})"
        ) from error
    with torch.no_grad():
        for parameter in network.classifier_parameters():
            parameter.copy_(parameter[np.argsort(named)])
    return network


def check_class_order(probabilities: Floats, labels: Indices, classes: Sequence[str]) -> None:
    """Refuse a primary whose classes look swapped: most of A is called B, and most of B is not."""
    said = probabilities.argmax(axis=1)
    usual = [int(np.bincount(said[labels == label]).argmax()) for label in range(len(classes))]
    for label, answer in enumerate(usual):
        if answer != label and usual[answer] != answer:
            raise SettingError(
                f"the checkpoint calls most {classes[label]} images {classes[answer]}; "
                "check the order of `classes=`, and `size=`"
            )
