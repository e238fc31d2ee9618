"""What goes into an expert's two ONNX files, as PyTorch modules."""

import math

import torch
from torch import Tensor, nn

from cel_edge.model.manifest import LAST_MAP, LOGITS

from ..networks.expert import STATISTICS, Expert, Pool
from .graphs import plain_images


class ExpertGraph(nn.Module):
    """Its `map` holds the feature maps of all depths, flattened and end to end, for `ExpertHeatmap`."""

    outputs = (LOGITS, LAST_MAP)

    def __init__(self, network: Expert) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        encoder = self.network.encoder
        maps = encoder.maps(plain_images(pixels))
        return self.network.head(encoder.pool(maps)), torch.cat([each.flatten(1) for each in maps], dim=1)


class ExpertHeatmap(nn.Module):
    """Each position's share of a logit, for one image, on the grid of the middle depth.

    The head is linear and its features are sums over positions, so the shares add up to the logit less
    its bias.
    """

    def __init__(self, network: Expert) -> None:
        super().__init__()
        encoder = network.encoder
        grid = encoder.shapes[len(encoder.shapes) // 2][1:]
        widths = [STATISTICS * channels for channels, _, _ in encoder.shapes]
        slopes = torch.split(network.head.weight / network.head.scale, widths, dim=1)
        centres = torch.split(network.head.centre, widths)
        parts = zip(encoder.shapes, slopes, centres, strict=True)
        self.depths = nn.ModuleList(_Depth(*part, grid) for part in parts)
        self.sizes = [math.prod(shape) for shape in encoder.shapes]

    def forward(self, maps: Tensor, target: Tensor) -> Tensor:
        parts = zip(self.depths, torch.split(maps, self.sizes, dim=1), strict=True)
        return torch.stack([depth(values, target) for depth, values in parts]).sum(dim=0)[None]


class _Depth(nn.Module):
    """The shares that come from one feature map."""

    windows: Tensor
    slopes: Tensor
    centres: Tensor
    down: Tensor
    across: Tensor

    def __init__(
        self, shape: tuple[int, ...], slopes: Tensor, centres: Tensor, grid: tuple[int, ...]
    ) -> None:
        super().__init__()
        self.channels, self.height, self.width = shape
        self.register_buffer(
            "windows", Pool(self.height, self.width).windows.T.clone(memory_format=torch.contiguous_format)
        )
        self.register_buffer("slopes", slopes.clone(memory_format=torch.contiguous_format))
        self.register_buffer("centres", centres.view(self.channels, STATISTICS).clone())
        self.register_buffer("down", _resampling(self.height, grid[0]))
        self.register_buffer("across", _resampling(self.width, grid[1]).T.contiguous())

    def forward(self, values: Tensor, target: Tensor) -> Tensor:
        cells = values.view(self.channels, -1)
        squares = (cells - cells.mean(dim=1, keepdim=True)) ** 2
        deviations = squares.mean(dim=1, keepdim=True).sqrt().clamp(min=1e-12)
        slopes = (target @ self.slopes).view(self.channels, STATISTICS)
        even, middle = self.windows
        # Each statistic is a weighted mean of something that every cell has.
        statistics = ((cells, even), (cells, middle), (squares / deviations, even))
        shares = [
            window * (slopes[:, index, None] * (local - self.centres[:, index, None])).sum(dim=0)
            for index, (local, window) in enumerate(statistics)
        ]
        return self.down @ torch.stack(shares).sum(dim=0).view(self.height, self.width) @ self.across


def _resampling(before: int, after: int) -> Tensor:
    """An after × before matrix that moves values to another grid, and keeps their sum."""
    identity = torch.eye(before)[None, None]
    weights = nn.functional.interpolate(identity, (after, before), mode="bilinear", antialias=True)[0, 0]
    return weights / weights.sum(dim=0)
