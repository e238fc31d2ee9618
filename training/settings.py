"""What a user can choose about training. None means a default that suits the data."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from cel_edge.datasets.settings import DataSettings
from cel_edge.errors import SettingError
from cel_edge.model.manifest import MAX_SIZE, Method
from cel_edge.system.gpu import Device

Recipe = Literal["default", "paper"]
Augment = Literal["none", "shift", "standard", "rotate-flip"]
Layers = Literal["all", "tail"]
Freeze = Literal["none", "stem", "trunk"]

DEFAULT_BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
SMALL_CNN = "small-cnn"
RANDOM_WEIGHTS = "random"
DEFAULT_THRESHOLD = 0.9


@dataclass(frozen=True, kw_only=True)
class Settings(DataSettings):
    backbone: str | None = None
    weights: str | os.PathLike[str] | None = None
    primary: str | os.PathLike[str] | None = None
    classes: Sequence[str] | None = None
    method: Method = "complementary"
    recipe: Recipe = "default"
    complements: int = 1
    layers: Layers = "all"
    freeze: Freeze | None = None
    epochs: int | None = None
    size: int | None = None
    complement_size: int | None = None
    augment: Augment | None = None
    thresholds: Sequence[float] | None = None
    beta: Sequence[float] | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for name, kind in (
            ("method", Method),
            ("recipe", Recipe),
            ("layers", Layers),
            ("freeze", Freeze),
            ("augment", Augment),
            ("device", Device),
        ):
            if getattr(self, name) not in (*get_args(kind), None):
                raise SettingError(f"{name} must be one of {', '.join(get_args(kind))}")
        for name, least, most in (
            ("complements", 0, 1000),
            ("epochs", 1, 100_000),
            ("size", 8, MAX_SIZE),
            ("complement_size", 8, MAX_SIZE),
            ("seed", 0, 2**32 - 1),
        ):
            if (value := getattr(self, name)) is not None and not least <= value <= most:
                raise SettingError(f"{name} must be from {least} to {most}, not {value}")
        if (self.primary or self.classes) and not (self.primary and self.classes and self.backbone):
            raise SettingError("--primary, --backbone and --classes (in the checkpoint's order) go together")
        if self.primary and self.weights:
            raise SettingError("give --primary or --weights, not both")
        if self.layers == "tail" and (self.recipe == "paper" or self.complement_size):
            raise SettingError("a tail goes with neither the paper's recipe nor a complement size")
        if self.freeze == "trunk" and self.complement_size:
            raise SettingError("members that share a frozen trunk have one size, so give no complement size")
        if self.method != "complementary":
            self._check_independent()
        if self.thresholds is not None and (
            len(self.thresholds) not in (1, self.complements) or not all(0 <= a <= 1 for a in self.thresholds)
        ):
            raise SettingError(
                f"thresholds must be from 0 to 1: one, or one for each of {self.complements} complements"
            )
        if self.beta is not None and (
            len(self.beta) != self.complements + 1
            or not all(weight > 0 for weight in self.beta)
            or not math.isclose(sum(self.beta), 1, abs_tol=0.02)
        ):
            raise SettingError(
                f"beta must be {self.complements + 1} positive weights that sum to 1, the primary's first"
            )

    def _check_independent(self) -> None:
        for option, given in (
            ("--primary", self.primary),
            ("--thresholds", self.thresholds),
            ("--complement-size", self.complement_size),
            ("--layers tail", self.layers == "tail"),
            ("--complements 0", not self.complements),
            ("--beta", self.beta and self.method == "stacked"),
        ):
            if given:
                raise SettingError(f"{option} does not go with --method {self.method}")
