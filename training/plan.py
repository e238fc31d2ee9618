"""Turn settings and a look at the data into a plan with nothing left open."""

from dataclasses import dataclass, replace
from typing import Literal

from cel_edge.errors import SettingError
from cel_edge.model.manifest import Method, PixelInput

from .networks.backbones import describe_backbone
from .settings import (
    DEFAULT_BACKBONE,
    DEFAULT_THRESHOLD,
    RANDOM_WEIGHTS,
    SMALL_CNN,
    Augment,
    Freeze,
    Settings,
)

_SMALL_SIDE = 48  # up to here, a pretrained network's strides leave nothing of an image
_LARGEST_SMALL_CNN = 64


@dataclass(frozen=True)
class Schedule:
    """How one member trains."""

    input: PixelInput
    epochs: int
    learning_rate: float
    batch: int
    augment: Augment
    frozen: Freeze = "none"
    gentle: bool = False  # spare pretrained features, with dropout and a classifier that learns faster

    @property
    def tail_only(self) -> bool:
        return self.frozen == "trunk"


@dataclass(frozen=True)
class Plan:
    backbone: str
    method: Method
    paper: bool
    pretrained: bool
    members: int
    primary: Schedule
    complement: Schedule
    thresholds: tuple[float, ...]  # α_i for each complement of a chain
    weights: tuple[float, ...] | None  # β, or None to choose it on validation data
    seed: int

    @property
    def caches_features(self) -> bool:
        """Whether the trunk gives the same output for an image throughout the run."""
        return self.primary.tail_only and self.primary.augment == "none"


def make_plan(settings: Settings, *, images: int, side: int, colour: bool) -> Plan:
    """`side` is the images' usual shorter side in pixels."""
    small_images = side <= _SMALL_SIDE
    backbone = settings.backbone or (SMALL_CNN if small_images and not settings.weights else DEFAULT_BACKBONE)
    paper = settings.recipe == "paper"
    size, complement_size = _sizes(settings, backbone, side)
    channels: Literal[1, 3] = 3 if colour else 1
    augment = settings.augment or ("shift" if small_images else "standard")
    pretrained = backbone != SMALL_CNN and settings.weights != RANDOM_WEIGHTS
    gentle, chain = pretrained and not (paper or settings.primary), settings.method == "complementary"
    if pretrained:
        epochs, rate, batch = _epochs(36_000, images, 5, 40), 4e-4, 32
    else:
        epochs, rate, batch = _epochs(1_000_000, images, 15, 60), 3e-3, 64
    each = Schedule(
        input=PixelInput(size=size, channels=channels),
        epochs=settings.epochs or epochs,
        learning_rate=rate,
        batch=min(batch, max(4, images // 8)),
        augment=augment,
        frozen=settings.freeze or ("stem" if gentle else "none"),
        gentle=gentle,
    )
    thresholds = tuple(settings.thresholds or [DEFAULT_THRESHOLD]) * chain
    weights = settings.beta or (None if chain and not paper else [1.0] * (settings.complements + 1))
    return Plan(
        backbone=backbone,
        method=settings.method,
        paper=paper,
        pretrained=pretrained,
        members=settings.complements + 1,
        primary=replace(each, epochs=0) if settings.primary else each,
        complement=replace(
            each,
            input=PixelInput(size=complement_size, channels=channels),
            learning_rate=rate * (0.6 if chain else 1),
            frozen="trunk" if settings.layers == "tail" else each.frozen,
        ),
        thresholds=thresholds * settings.complements if len(thresholds) == 1 else thresholds,
        weights=tuple(weight / sum(weights) for weight in weights) if weights else None,
        seed=settings.seed,
    )


def _epochs(views: int, images: int, least: int, most: int) -> int:
    return min(most, max(least, round(views / images)))


def _sizes(settings: Settings, backbone: str, side: int) -> tuple[int, int]:
    """The primary's size and the complements'. By default the primary glances and they look closer."""
    native, resizable = (
        (min(max(side, 8), _LARGEST_SMALL_CNN), False)
        if backbone == SMALL_CNN
        else describe_backbone(backbone)
    )
    chain = settings.method == "complementary" and settings.complements > 0
    shared = settings.layers == "tail" or settings.freeze == "trunk"
    closer = resizable and chain and settings.recipe == "default" and not shared
    size = settings.size or (native // 2 if closer and not settings.primary else native)
    complement_size = settings.complement_size or (max(size, min(2 * size, native)) if closer else size)
    if complement_size < size:
        raise SettingError(f"the complement size, {complement_size}, must be at least the primary's, {size}")
    if complement_size != size and not resizable:
        raise SettingError(f"{backbone} works at one size only, so its complements cannot have another")
    return size, complement_size
