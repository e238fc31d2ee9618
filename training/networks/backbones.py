"""The networks: any timm backbone or the paper's small CNN, behind its own normalisation."""

import difflib
import os
from collections.abc import Iterable, Sequence
from typing import Any

import timm
import torch
from torch import Tensor, nn

from cel_edge.errors import SettingError
from cel_edge.model.manifest import PixelInput
from cel_edge.system.files import StrPath

from ..settings import RANDOM_WEIGHTS, SMALL_CNN


class SmallCnn(nn.Module):
    """The paper's three convolutions, hidden dense layer and two dropouts, with timm's interface.

    Batch normalisation is our addition: it shortens training, and folds into the convolutions at run time.
    """

    def __init__(self, classes: int, spec: PixelInput) -> None:
        super().__init__()
        self.stages = nn.Sequential(
            _convolution(spec.channels, 32, pool=True),
            _convolution(32, 64, pool=False),
            _convolution(64, 64, pool=False),
        )
        self.head = nn.Sequential(
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.Dropout(0.2),
            nn.Linear(64 * (spec.size // 4) ** 2, 128),
            nn.ReLU(),
            nn.Dropout(0.2),
            nn.Linear(128, classes),
        )
        self.feature_info = [{"module": "stages.1", "reduction": 2}]

    def forward_features(self, images: Tensor) -> Any:
        return self.stages(images)

    def forward_head(self, last_map: Tensor) -> Any:
        return self.head(last_map)

    def get_classifier(self) -> nn.Module:
        return self.head[-1]


def _convolution(inputs: int, outputs: int, pool: bool) -> nn.Module:
    pooling = [nn.MaxPool2d(2)] if pool else []
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return nn.Sequential(convolution, *pooling, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Network(nn.Module):
    """One member. It takes N×C×H×W images from 0 to 1."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, backbone: nn.Module, mean: Sequence[float], std: Sequence[float], channels: int
    ) -> None:
        super().__init__()
        self.backbone: Any = backbone
        for name, values in (("mean", mean), ("std", std)):
            tensor = torch.tensor(values)
            self.register_buffer(
                name, (tensor if len(values) == channels else tensor.mean()).view(1, -1, 1, 1)
            )

    def last_map(self, images: Tensor) -> Tensor:
        last_map: Tensor = self.backbone.forward_features((images - self.mean) / self.std)
        return last_map

    def head(self, last_map: Tensor) -> Tensor:
        logits: Tensor = self.backbone.forward_head(last_map)
        return logits

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.last_map(images))

    def classifier_parameters(self) -> list[nn.Parameter]:
        """Those of the last layer, which have a row for each class."""
        classifier = self.backbone.get_classifier()
        layers = classifier if isinstance(classifier, tuple) else [classifier]
        return [parameter for layer in layers for parameter in layer.parameters()]


def to_images(pixels: Tensor) -> Tensor:
    """From uint8 N×H×W×C to what a Network takes."""
    return pixels.permute(0, 3, 1, 2).float() / 255


def describe_backbone(name: str) -> tuple[int, bool]:
    """A timm backbone's own size, and whether one set of its weights works at other sizes."""
    config = backbone_config(name)
    return config.input_size[-1], not config.fixed_input_size and not name.startswith("vgg")


def backbone_config(name: str) -> Any:
    if not timm.is_model(name):
        near = difflib.get_close_matches(name, [SMALL_CNN, *timm.list_models()], n=3)
        raise SettingError(
            f"{name} is not a timm backbone" + (f"; did you mean {' or '.join(near)}?" if near else "")
        )
    try:
        return timm.models.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError as error:
        raise SettingError(f"{name}: {error}") from error


def create_backbone(name: str, size: int, advice: str, *, pretrained: bool, **arguments: Any) -> Any:
    """A timm backbone for images of `size` px. `advice` ends the error if its weights cannot be loaded."""
    if backbone_config(name).fixed_input_size:
        arguments["img_size"] = size
    try:
        return timm.create_model(name, pretrained=pretrained, **arguments)
    except Exception as error:  # the hub's client, safetensors and torch each raise their own
        cause = " ".join(str(error).split())[:300]
        source = arguments.get("pretrained_cfg_overlay", {}).get("file", "its pretrained weights")
        raise SettingError(f"{name}: cannot load {source} ({cause}); {advice}") from error


def build_network(
    name: str, weights: StrPath | None, outputs: int, spec: PixelInput, dropout: float | None = None
) -> Network:
    """`weights` is a file, "random", or None for the backbone's pretrained ones from Hugging Face."""
    weights_file = None if weights == RANDOM_WEIGHTS else weights
    if name == SMALL_CNN:
        if weights_file is not None:
            raise SettingError(f"{SMALL_CNN} starts from random weights, and takes no file")
        return Network(SmallCnn(outputs, spec), [0.5], [0.25], spec.channels)
    config = backbone_config(name)
    pretrained = weights != RANDOM_WEIGHTS
    arguments: dict[str, Any] = {"num_classes": outputs, "in_chans": spec.channels}
    if dropout is not None:
        arguments["drop_rate"] = dropout
    if weights_file is not None:
        arguments["pretrained_cfg_overlay"] = {"file": os.fspath(weights_file), "custom_load": False}
    advice = f"`weights=` takes a file of this backbone's weights, or {RANDOM_WEIGHTS}"
    backbone = create_backbone(name, spec.size, advice, pretrained=pretrained, **arguments)
    network = Network(backbone, config.mean, config.std, spec.channels)
    try:
        with torch.no_grad():
            network.eval()(torch.zeros(1, spec.channels, spec.size, spec.size))
    except (RuntimeError, AssertionError) as error:
        raise SettingError(
            f"{name} does not work at {spec.size} px; try `size=` {config.input_size[-1]}"
        ) from error
    if pretrained:
        # A random classifier's first gradients would only scramble the pretrained features.
        for parameter in network.classifier_parameters():
            nn.init.zeros_(parameter)
    return network


def round_to_half(parameters: Iterable[Tensor]) -> None:
    """A model stores weights in half precision. Rounding them before they are used makes that lossless."""
    for parameter in parameters:
        if parameter.ndim > 1:
            parameter.data.copy_(parameter.data.half())
