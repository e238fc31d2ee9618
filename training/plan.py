"""Turn settings and a look at the data into a plan for each member, with nothing left open."""

from dataclasses import dataclass, replace
from typing import Literal

from cel_edge.errors import SettingError
from cel_edge.model.cascade import member_weights
from cel_edge.model.manifest import Method, PixelInput

from .networks.backbones import describe_backbone
from .settings import (
    DEFAULT_BACKBONE,
    DEFAULT_COMPLEMENTS,
    DEFAULT_EXPERTS,
    DEFAULT_THRESHOLD,
    RANDOM_WEIGHTS,
    SMALL_CNN,
    Augment,
    Freeze,
    Settings,
)

# Where a member's first weights come from. "own" is the user's checkpoint, "stored" the same member of the
# model that the run starts from, and "parent" the member before it.
Start = Literal["random", "pretrained", "own", "stored", "parent"]

_SMALL_SIDE = 48  # up to here, a pretrained network's strides leave nothing of an image
_LARGEST_SMALL_CNN = 64
_LARGEST_EXPERT = 224

# Peak learning rates, by what the weights start from.
_RANDOM_RATE = 3e-3
_PRETRAINED_RATE = 4e-4
_GRADED_RATE = 6e-4  # of the last layers, where the early ones have less
_CONTINUED_RATE = 2e-4
_COMPLEMENT_RATE = 0.6  # of the primary's

# These spare pretrained features. A new classifier must catch up before it pulls them out of shape.
_EARLY_RATE = 0.25
_DROPOUT = 0.2
_CLASSIFIER_RATE = 3.0

# The share of the epochs, at the end, from which the best is chosen. Before that the learning rate is high,
# and an epoch that wins on a small validation set has mostly been lucky.
_JUDGED_SHARE = 0.2


@dataclass(frozen=True, kw_only=True)
class NetworkPlan:
    """A member that trains by gradient descent: the primary or a complement."""

    backbone: str
    start: Start
    input: PixelInput
    epochs: int
    learning_rate: float
    batch: int
    augment: Augment
    frozen: Freeze = "none"
    dropout: float | None = None  # before the classifier; None leaves the backbone's own
    classifier_rate: float = 1.0  # times the learning rate
    early_rate: float = 1.0  # the same for the first layer that trains, from which the rate rises to the last
    balanced: bool = True  # whether the classes count equally in the loss
    judged_share: float = _JUDGED_SHARE
    # The rest is for a complement of Algorithm 1.
    threshold: float | None = None  # α_i: it trains on the images where its parent's margin is at most this
    topped_up: bool = False  # whether a class that is scarce among those gets more
    replay: bool = False  # whether its epochs also draw from all the training images

    @property
    def shares_trunk(self) -> bool:
        return self.frozen == "trunk"


@dataclass(frozen=True, kw_only=True)
class ExpertPlan:
    """A member that is a frozen backbone under a fitted head."""

    backbone: str
    start: Literal["pretrained", "stored"]
    input: PixelInput
    threshold: float | None  # it emphasises the images where the primary's margin is at most this


@dataclass(frozen=True, kw_only=True)
class Plan:
    members: tuple[NetworkPlan | ExpertPlan, ...]  # the primary first, and the experts last
    seed: int
    trim_borders: bool
    chooses_augment: bool  # whether the pictures may show that more than the networks' `augment` is safe
    # How the trained members are put together. Only calibration and the model card read these.
    method: Method
    paper: bool
    beta: tuple[float, ...] | None  # None to choose it on validation data

    @property
    def networks(self) -> tuple[NetworkPlan, ...]:
        return tuple(member for member in self.members if isinstance(member, NetworkPlan))

    @property
    def experts(self) -> tuple[ExpertPlan, ...]:
        return tuple(member for member in self.members if isinstance(member, ExpertPlan))

    @property
    def primary(self) -> NetworkPlan:
        return self.networks[0]

    @property
    def caches_features(self) -> bool:
        """Whether the trunk gives the same output for an image throughout the run."""
        return self.primary.shares_trunk and self.primary.augment == "none"

    def with_augment(self, kind: Augment) -> "Plan":
        return replace(
            self, members=(*(replace(each, augment=kind) for each in self.networks), *self.experts)
        )


@dataclass(frozen=True, kw_only=True)
class Inherited:
    """What the plan needs to know of the model that a run starts from."""

    networks: int
    experts: tuple[str, ...]
    same_outputs: bool


def make_plan(
    settings: Settings, *, images: int, side: int, colour: bool, inherited: Inherited | None = None
) -> Plan:
    """`images` counts the training images, and `side` is their usual shorter side in pixels."""
    small_images = side <= _SMALL_SIDE
    paper = settings.recipe == "paper"
    complements = DEFAULT_COMPLEMENTS if settings.complements is None else settings.complements
    backbone = _backbone(settings, small_images)
    experts = _expert_names(settings, small_images, inherited)
    size, complement_size = _sizes(settings, backbone, side, alone=not complements and not experts)
    channels: Literal[1, 3] = 3 if colour else 1

    primary = _primary(settings, backbone, PixelInput(size=size, channels=channels), images, small_images)
    if inherited:
        primary = _continued(primary, inherited)
    members: list[NetworkPlan | ExpertPlan] = [
        replace(primary, start="own", epochs=0) if settings.primary else primary
    ]
    for threshold in _thresholds(settings, complements):
        complement = _complement(settings, primary, complement_size, threshold)
        if inherited and len(members) < inherited.networks:
            complement = replace(complement, start="stored")
        members.append(complement)
    members += [_expert(settings, name, channels, inherited) for name in experts]
    return Plan(
        members=tuple(members),
        seed=settings.seed,
        trim_borders=not (small_images or paper or settings.primary),
        chooses_augment=_chooses_augment(settings, primary),
        method=settings.method or "complementary",
        paper=paper,
        beta=_beta(settings, len(members)),
    )


def _chooses_augment(settings: Settings, primary: NetworkPlan) -> bool:
    """Grey pictures are mostly radiographs, whose anatomy has sides whether or not the classes do."""
    default = settings.augment is None and settings.recipe == "default" and not settings.primary
    known_features = primary.backbone == DEFAULT_BACKBONE and primary.start != "random"
    return default and known_features and primary.augment == "standard" and primary.input.channels == 3


def _backbone(settings: Settings, small_images: bool) -> str:
    if settings.backbone:
        return settings.backbone
    has_weights_file = settings.weights not in (None, RANDOM_WEIGHTS)
    return SMALL_CNN if small_images and not has_weights_file else DEFAULT_BACKBONE


def _expert_names(settings: Settings, small_images: bool, inherited: Inherited | None) -> tuple[str, ...]:
    if settings.named_experts is not None:
        return settings.named_experts
    if inherited:
        return inherited.experts
    if small_images or settings.names_the_members:
        return ()
    return DEFAULT_EXPERTS


def _sizes(settings: Settings, backbone: str, side: int, alone: bool) -> tuple[int, int]:
    """The primary's size and the complements'. By default the primary glances and they look closer."""
    if backbone == SMALL_CNN:
        native = min(max(side, 8), _LARGEST_SMALL_CNN)
        resizable = False
    else:
        native, resizable = describe_backbone(backbone)
    one_trunk = settings.layers == "tail" or settings.freeze == "trunk"
    closer = resizable and settings.recipe == "default" and not (alone or settings.independent or one_trunk)
    size = settings.size or (native // 2 if closer and not settings.primary else native)
    complement_size = settings.complement_size or (max(size, min(2 * size, native)) if closer else size)
    if complement_size < size:
        raise SettingError(f"the complement size, {complement_size}, must be at least the primary's, {size}")
    if complement_size != size and not resizable:
        raise SettingError(f"{backbone} works at one size only, so its complements cannot have another")
    return size, complement_size


def _primary(
    settings: Settings, backbone: str, spec: PixelInput, images: int, small_images: bool
) -> NetworkPlan:
    paper = settings.recipe == "paper"
    pretrained = backbone != SMALL_CNN and settings.weights != RANDOM_WEIGHTS
    spared = pretrained and not (paper or settings.primary)
    # The early layers learned on colour photographs. On radiographs they need the whole rate to adapt.
    graded = spared and spec.channels == 3
    if pretrained:
        epochs = _epochs(36_000, images, least=5, most=40)
        rate = _GRADED_RATE if graded else _PRETRAINED_RATE
    else:
        epochs = _epochs(1_000_000, images, least=15, most=60)
        rate = _RANDOM_RATE
    batch = min(32 if pretrained else 64, max(4, images // 8))
    return NetworkPlan(
        backbone=backbone,
        start="pretrained" if pretrained else "random",
        input=spec,
        epochs=settings.epochs or epochs,
        learning_rate=rate,
        batch=min(settings.batch or batch, max(images, 2)),
        augment=settings.augment or ("shift" if small_images else "standard"),
        frozen=settings.freeze or ("stem" if spared else "none"),
        dropout=_DROPOUT if spared else None,
        classifier_rate=_CLASSIFIER_RATE if spared else 1.0,
        early_rate=_EARLY_RATE if graded else 1.0,
        judged_share=1.0 if paper else _JUDGED_SHARE,
    )


def _epochs(views: int, images: int, *, least: int, most: int) -> int:
    return min(most, max(least, round(views / images)))


def _continued(primary: NetworkPlan, inherited: Inherited) -> NetworkPlan:
    """Trained weights take one rate for all layers, and a lower one where they already know the classes."""
    primary = replace(primary, start="stored", early_rate=1.0)
    if inherited.same_outputs:
        return replace(primary, learning_rate=_CONTINUED_RATE, classifier_rate=1.0)
    return replace(primary, learning_rate=_PRETRAINED_RATE, classifier_rate=_CLASSIFIER_RATE)


def _thresholds(settings: Settings, complements: int) -> list[float]:
    thresholds = [DEFAULT_THRESHOLD] if settings.thresholds is None else list(settings.thresholds)
    if len(thresholds) == 1:
        return thresholds * complements
    if len(thresholds) != complements:
        raise SettingError(f"`thresholds=` must be one margin, or one for each of {complements} complements")
    return thresholds


def _complement(settings: Settings, primary: NetworkPlan, size: int, threshold: float) -> NetworkPlan:
    if settings.independent:
        return primary
    literal = settings.recipe == "paper"
    return replace(
        primary,
        start="parent",
        input=PixelInput(size=size, channels=primary.input.channels),
        learning_rate=primary.learning_rate * _COMPLEMENT_RATE,
        frozen="trunk" if settings.layers == "tail" else primary.frozen,
        threshold=threshold,
        balanced=not literal,
        topped_up=not literal,
        replay=not literal,
    )


def _expert(
    settings: Settings, backbone: str, channels: Literal[1, 3], inherited: Inherited | None
) -> ExpertPlan:
    native, _ = describe_backbone(backbone)
    threshold = settings.thresholds[0] if settings.thresholds else DEFAULT_THRESHOLD
    return ExpertPlan(
        backbone=backbone,
        start="stored" if inherited and backbone in inherited.experts else "pretrained",
        input=PixelInput(size=min(native, _LARGEST_EXPERT), channels=channels),
        threshold=None if settings.independent else threshold,
    )


def _beta(settings: Settings, members: int) -> tuple[float, ...] | None:
    if settings.beta is None:
        equal = settings.independent or settings.recipe == "paper"
        return (1 / members,) * members if equal else None
    return member_weights(settings.beta, members)
