"""What a user can choose about training. None means a default that suits the data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from cel_edge.datasets import DataKeywords, DataSettings
from cel_edge.errors import SettingError
from cel_edge.model.heads import check_intended_use, check_ok_accuracy
from cel_edge.model.manifest import MAX_SIZE, Method
from cel_edge.system.files import StrPath
from cel_edge.system.gpu import Device

Recipe = Literal["default", "paper"]
Augment = Literal["none", "shift", "standard", "mirror", "rotate-flip"]
Layers = Literal["all", "tail"]
Freeze = Literal["none", "stem", "trunk"]

DEFAULT_BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
DEFAULT_EXPERTS = ("convnext_tiny.fb_in22k", "vit_small_patch14_dinov2.lvd142m")
NO_EXPERT = "none"
SMALL_CNN = "small-cnn"
RANDOM_WEIGHTS = "random"
DEFAULT_THRESHOLD = 0.9
DEFAULT_COMPLEMENTS = 1

_CHOICES = {
    "method": (*get_args(Method), None),
    "recipe": get_args(Recipe),
    "layers": (*get_args(Layers), None),
    "freeze": (*get_args(Freeze), None),
    "augment": (*get_args(Augment), None),
    "device": get_args(Device),
}
_RANGES = {
    "complements": (0, 1000),
    "epochs": (1, 100_000),
    "batch": (2, 65_536),
    "size": (8, MAX_SIZE),
    "complement_size": (8, MAX_SIZE),
    "seed": (0, 2**32 - 1),
}


class TrainKeywords(DataKeywords, total=False):
    """The fields of `Settings`, as keywords of `train`."""

    expert: str | Sequence[str] | None
    ok_accuracy: float | None
    intended_use: str | None
    foreign: StrPath | None
    test_share: float | None
    start_from: StrPath | None
    backbone: str | None
    weights: StrPath | None
    primary: StrPath | None
    classes: Sequence[str] | None
    method: Method | None
    recipe: Recipe
    complements: int | None
    layers: Layers | None
    freeze: Freeze | None
    epochs: int | None
    batch: int | None
    size: int | None
    complement_size: int | None
    augment: Augment | None
    thresholds: Sequence[float] | None
    beta: Sequence[float] | None
    seed: int


@dataclass(frozen=True, kw_only=True)
class Settings(DataSettings):
    expert: str | Sequence[str] | None = None
    ok_accuracy: float | None = None
    intended_use: str | None = None
    foreign: StrPath | None = None
    test_share: float | None = None
    start_from: StrPath | None = None
    backbone: str | None = None
    weights: StrPath | None = None
    primary: StrPath | None = None
    classes: Sequence[str] | None = None
    method: Method | None = None
    recipe: Recipe = "default"
    complements: int | None = None
    layers: Layers | None = None
    freeze: Freeze | None = None
    epochs: int | None = None
    batch: int | None = None
    size: int | None = None
    complement_size: int | None = None
    augment: Augment | None = None
    thresholds: Sequence[float] | None = None
    beta: Sequence[float] | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        self._check_values()
        self._check_start()
        self._check_members()
        if self.independent:
            self._check_independent()

    @property
    def independent(self) -> bool:
        """Whether each member trains on its own, in place of Algorithm 1."""
        return self.method not in (None, "complementary")

    @property
    def named_experts(self) -> tuple[str, ...] | None:
        """The experts' backbones, or None if `expert` leaves them open."""
        if self.expert is None:
            return None
        names = (self.expert,) if isinstance(self.expert, str) else tuple(self.expert)
        return tuple(name for name in names if name.casefold() != NO_EXPERT)

    @property
    def names_the_members(self) -> bool:
        """Whether the settings already say what the members are, so that no expert is added unasked."""
        given = (self.complements, self.beta, self.method, self.layers, self.weights, self.primary)
        if any(setting is not None for setting in given):
            return True
        return self.recipe == "paper" or self.backbone == SMALL_CNN

    def _check_values(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise SettingError(f"`{name}=` must be one of {', '.join(filter(None, choices))}")
        for name, (least, most) in _RANGES.items():
            value = getattr(self, name)
            if value is None and name != "seed":
                continue
            if value is None or not least <= value <= most:
                raise SettingError(f"`{name}=` must be from {least} to {most}, not {value}")
        if self.test_share is not None and not 0 < self.test_share < 1:
            raise SettingError(f"`test_share=` must be between 0 and 1, such as 0.2, not {self.test_share}")
        if self.ok_accuracy is not None:
            check_ok_accuracy(self.ok_accuracy)
        if self.intended_use is not None:
            check_intended_use(self.intended_use)
        if self.thresholds is not None and not all(0 <= margin <= 1 for margin in self.thresholds):
            raise SettingError("`thresholds=` must be from 0 to 1")

    def _check_start(self) -> None:
        if (self.primary or self.classes) and not (self.primary and self.classes and self.backbone):
            raise SettingError(
                "`primary=`, `backbone=` and `classes=` (in the checkpoint's order) go together"
            )
        if self.primary and self.backbone == SMALL_CNN:
            raise SettingError(
                f"`primary=` takes a checkpoint of a timm backbone, which {SMALL_CNN} is not; "
                "to carry on from a model of cel-edge, use `start_from=`"
            )
        starts = [name for name in ("primary", "weights", "start_from") if getattr(self, name) is not None]
        if len(starts) > 1:
            raise SettingError(f"give `{starts[0]}=` or `{starts[1]}=`, not both")

    def _check_members(self) -> None:
        if self.layers == "tail" and (self.recipe == "paper" or self.complement_size):
            raise SettingError("a tail goes with neither the paper's recipe nor a complement size")
        if self.freeze == "trunk" and self.complement_size:
            raise SettingError("members that share a frozen trunk have one size, so give no complement size")
        experts = self.named_experts
        if not experts:
            return
        if not isinstance(self.expert, str) and len(experts) != len(self.expert or ()):
            raise SettingError(f"`expert=` takes backbones or {NO_EXPERT}, not both")
        if len(set(experts)) != len(experts):
            raise SettingError("`expert=` names a backbone twice")
        if SMALL_CNN in experts:
            raise SettingError(f"an expert needs pretrained weights, which {SMALL_CNN} does not have")

    def _check_independent(self) -> None:
        for setting, given in (
            ("`primary=`", self.primary),
            ("`thresholds=`", self.thresholds),
            ("`complement_size=`", self.complement_size),
            ("`layers=` tail", self.layers == "tail"),
            ("`complements=` 0", self.complements == 0),
            ("`beta=`", self.beta and self.method == "stacked"),
        ):
            if given:
                raise SettingError(f"{setting} does not go with `method=` {self.method}")
