"""An expert: a large pretrained backbone, frozen, under a linear head."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from cel_edge.errors import SettingError
from cel_edge.model.manifest import PixelInput

from ..settings import NO_EXPERT
from .backbones import backbone_config, create_backbone, round_to_half

STATISTICS = 3  # for each channel: its mean, its mean near the middle, and its deviation

_DEPTHS = 3
_MIDDLE = 0.15  # the standard deviation of the window on the middle, as a share of the side


class Encoder(nn.Module):
    """From N×C×H×W images, from 0 to 1, to statistics of the backbone's feature maps at three depths.

    The last map alone knows objects, but has let go of the texture and colour that tell tissues apart.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, backbone: nn.Module, spec: PixelInput) -> None:
        super().__init__()
        config = backbone_config(name)
        self.name = name
        self.spec = spec
        self.backbone: Any = backbone.eval()
        # Subtracting three means also spreads a grey image over the three channels.
        self.register_buffer("mean", torch.tensor(config.mean).view(1, -1, 1, 1))
        self.register_buffer("std", torch.tensor(config.std).view(1, -1, 1, 1))
        self.depths: list[int] | None = None
        with torch.no_grad():
            shapes = [tuple(each.shape[1:]) for each in self.maps(torch.zeros(1, 1, spec.size, spec.size))]
        self.depths = _choose_depths(shapes)
        self.shapes = [shapes[depth] for depth in self.depths]  # channels, height and width of each map
        self.pools = nn.ModuleList(Pool(height, width) for _, height, width in self.shapes)

    @property
    def width(self) -> int:
        """The number of features."""
        return STATISTICS * sum(channels for channels, _, _ in self.shapes)

    def maps(self, images: Tensor) -> list[Tensor]:
        """N×C×H×W at each depth. A transformer's patch tokens are laid out on their grid."""
        maps: list[Tensor] = self.backbone.forward_intermediates(
            (images - self.mean) / self.std, indices=self.depths, norm=True, intermediates_only=True
        )
        return maps

    def pool(self, maps: Sequence[Tensor]) -> Tensor:
        return torch.cat([pool(each) for pool, each in zip(self.pools, maps, strict=True)], dim=1)

    def forward(self, images: Tensor) -> Tensor:
        return self.pool(self.maps(images))


class Pool(nn.Module):
    """From a map to its statistics: N × (channels × STATISTICS), a channel's lying together."""

    windows: Tensor  # cells × 2: each cell's share of the mean, and of the mean near the middle

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        middle = torch.outer(_bell(height), _bell(width)).flatten()
        even = torch.full_like(middle, 1 / len(middle))
        self.register_buffer("windows", torch.stack([even, middle / middle.sum()], dim=1))

    def forward(self, feature_map: Tensor) -> Tensor:
        cells = feature_map.flatten(2)
        means = cells @ self.windows
        centred = cells - means[:, :, :1]
        deviations = (centred * centred).mean(dim=2, keepdim=True).sqrt()
        return torch.cat([means, deviations], dim=2).flatten(1)


class Head(nn.Module):
    """A linear layer on standardised features."""

    def __init__(self, centre: Tensor, scale: Tensor, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.centre = nn.Parameter(centre, requires_grad=False)
        self.scale = nn.Parameter(scale, requires_grad=False)
        self.weight = nn.Parameter(weight.contiguous(), requires_grad=False)  # outputs × features
        self.bias = nn.Parameter(bias, requires_grad=False)

    def forward(self, features: Tensor) -> Tensor:
        return nn.functional.linear((features - self.centre) / self.scale, self.weight, self.bias)


class Expert(nn.Module):
    def __init__(self, encoder: Encoder, head: Head) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.encoder(images))
        return logits


def build_encoder(name: str, spec: PixelInput, pretrained: bool = True) -> Encoder:
    advice = (
        "an expert's weights come from Hugging Face, or from its cache on this machine. "
        f"To train without experts, pass `expert=` {NO_EXPERT}"
    )
    with torch.random.fork_rng([]):  # so that the other members do not depend on which experts there are
        backbone = create_backbone(name, spec.size, advice, pretrained=pretrained, num_classes=0)
    round_to_half(backbone.parameters())
    try:
        return Encoder(name, backbone, spec).eval().requires_grad_(False)
    except (AttributeError, TypeError, ValueError, RuntimeError, AssertionError) as error:
        cause = " ".join(str(error).split())[:200]
        raise SettingError(
            f"{name} cannot be an expert, because it gives no feature maps at {spec.size} px ({cause}); "
            "give `expert=` another backbone"
        ) from error


def _choose_depths(shapes: Sequence[tuple[int, ...]]) -> list[int]:
    """The last three stages. A plain transformer has no stages, and gives the end of each third."""
    count = len(shapes)
    if len(set(shapes)) == 1 and count >= _DEPTHS:
        return [count * part // _DEPTHS - 1 for part in range(1, _DEPTHS + 1)]
    return list(range(count))[-_DEPTHS:]


def _bell(length: int) -> Tensor:
    places = (torch.arange(length) + 0.5) / length - 0.5
    return torch.exp(-0.5 * (places / _MIDDLE) ** 2)
