"""What goes into a model's ONNX files, as PyTorch modules."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch._decomp import core_aten_decompositions
from torch.fx.experimental.proxy_tensor import make_fx

from cel_edge.model.manifest import FEATURES, LAST_MAP, LOGITS, SUMMARY, PixelInput

from ..networks.backbones import Network, to_images
from ..networks.trunk import Trunk, intercept

_SUMMARY_CHANNELS = 96


def plain_images(pixels: Tensor) -> Tensor:
    """In PyTorch's plain memory layout: a channels-last one would leave stride arithmetic in the graph."""
    return to_images(pixels).clone(memory_format=torch.contiguous_format)


class PrimaryGraph(nn.Module):
    outputs = (LOGITS, FEATURES, SUMMARY, LAST_MAP)

    def __init__(self, network: Network, trunk: Trunk, example: Tensor) -> None:
        super().__init__()
        self.network = network
        self.end = trunk.end
        with torch.no_grad():
            self.summary = _Summary(_as_grid(network, self._run(example)[0]))

    def _run(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        kept: list[Tensor] = []

        def keep(features: Tensor) -> Tensor:
            kept.append(features)
            return features.clone()  # the next layer may work in place

        with intercept(self.network, self.end, keep):
            last_map = self.network.last_map(plain_images(pixels))
        return kept[0], last_map

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        features, last_map = self._run(pixels)
        return self.network.head(last_map), features, self.summary(_as_grid(self.network, features)), last_map


class ComplementGraph(nn.Module):
    outputs = (LOGITS, LAST_MAP)

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        last_map = self.network.last_map(plain_images(pixels))
        return self.network.head(last_map), last_map


class TailGraph(ComplementGraph):
    """The trunk runs on zeros and its output is replaced, so the exporter drops it as dead code."""

    def __init__(self, network: Network, trunk: Trunk, spec: PixelInput) -> None:
        super().__init__(network)
        self.end = trunk.end
        self.shape = (spec.size, spec.size, spec.channels)

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        with intercept(self.network, self.end, lambda _: features.clone()):
            return super().forward(features.new_zeros((features.shape[0], *self.shape)))


def _as_grid(network: Network, features: Tensor) -> Tensor:
    """N×C×H×W, from any of timm's layouts."""
    if features.ndim == 3:  # tokens, with any class tokens first
        side = math.isqrt(features.shape[1])
        return features[:, -side * side :].transpose(1, 2).reshape(features.shape[0], -1, side, side)
    return features.permute(0, 3, 1, 2) if getattr(network.backbone, "output_fmt", "") == "NHWC" else features


class _Summary(nn.Module):
    """Each channel's mean in each quarter of the image, for layout, and its deviation, for texture."""

    quarters: Tensor
    projection: Tensor | None

    def __init__(self, example: Tensor) -> None:
        super().__init__()
        _, channels, height, width = example.shape
        cells = torch.eye(height * width).view(-1, 1, height, width)
        self.register_buffer("quarters", nn.functional.adaptive_avg_pool2d(cells, 2).flatten(1))
        # A wide trunk would need a covariance matrix larger than the network.
        signs = torch.randn(_SUMMARY_CHANNELS, channels, generator=torch.Generator().manual_seed(0)).sign()
        self.register_buffer("projection", signs if channels > _SUMMARY_CHANNELS else None)

    def forward(self, features: Tensor) -> Tensor:
        cells = features.flatten(2)
        centred = cells - cells.mean(dim=2, keepdim=True)
        deviations = (centred * centred).mean(dim=2, keepdim=True).sqrt()
        pooled = torch.cat([cells @ self.quarters, deviations], dim=2)
        return (pooled if self.projection is None else self.projection @ pooled).flatten(1)


def class_activation(network: Network, last_map: Tensor, target: Tensor) -> Tensor:
    """Each position's share of a class's logit: activation times gradient, summed over channels (N×H×W).

    For a head of pooling and one linear layer this is the paper's class activation map.
    """
    gradient = torch.func.grad(lambda values: (network.head(values) * target).sum())(last_map)
    return _as_grid(network, gradient * last_map).sum(dim=1)


def heatmap_graph(network: Network, last_map: Tensor, target: Tensor) -> nn.Module:
    """`class_activation` for one image, traced down to forward operations that ONNX has."""
    rules: dict[Any, Any] = {
        **core_aten_decompositions(),
        torch.ops.aten.convolution_backward.default: _input_gradient,
    }
    return make_fx(lambda values, wanted: class_activation(network, values, wanted), rules)(last_map, target)


def _input_gradient(
    gradient: Tensor,
    _input: Tensor,
    weight: Tensor,
    _bias: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    *rest: Any,
) -> tuple[Tensor, None, None]:
    _transposed, output_padding, groups, _wanted = rest
    return (
        torch.conv_transpose2d(gradient, weight, None, stride, padding, output_padding, groups, dilation),
        None,
        None,
    )
