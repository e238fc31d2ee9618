"""From trained members to a model of ONNX files."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from cel_edge.errors import TrainingError
from cel_edge.fitting.calibration import uncalibrated
from cel_edge.inference.self_test import with_self_test
from cel_edge.model import Model, sha256
from cel_edge.model.manifest import (
    FEATURES,
    HEATMAP,
    LAST_MAP,
    LOGITS,
    HashedFile,
    Manifest,
    Member,
    PixelInput,
    Training,
)

from ..loop.fit import Fitted, Trainer
from ..networks.backbones import Network
from .graphs import ComplementGraph, PrimaryGraph, TailGraph, class_activation, heatmap_graph, plain_images
from .onnx_writer import export

_COMPARED_IMAGES = 7


def assemble(
    trainer: Trainer, fitted: Sequence[Fitted], classes: tuple[str, ...], training: Training
) -> Model:
    """Export every member, and its heatmap graph. The model is not yet calibrated."""
    rows = trainer.validation[np.linspace(0, len(trainer.validation) - 1, _COMPARED_IMAGES).astype(int)]
    weights = trainer.plan.weights or [1 / len(fitted)] * len(fitted)
    files: dict[str, bytes] = {}
    members: list[Member] = []
    heatmaps: list[HashedFile] | None = []
    for index, member in enumerate(trainer.progress.track(fitted, "Exporting", len(fitted))):
        network = member.network.cpu().to(memory_format=torch.contiguous_format).eval().requires_grad_(False)
        source: PixelInput | str = member.schedule.input
        pixels = torch.from_numpy(trainer.feed.cache[member.schedule.input][rows])
        last_map = network.last_map(plain_images(pixels))
        inputs, expected = {"pixels": pixels}, {LOGITS: network(plain_images(pixels)), LAST_MAP: last_map}
        graph: torch.nn.Module
        if index == 0:
            graph = PrimaryGraph(network, trainer.feed.trunk, pixels)
            expected = dict(zip(PrimaryGraph.outputs, graph(pixels), strict=True)) | expected
            features = expected[FEATURES]
        elif member.schedule.tail_only:
            graph = TailGraph(network, trainer.feed.trunk, member.schedule.input)
            source, inputs = FEATURES, {FEATURES: features}
        else:
            graph = ComplementGraph(network)
        stem = f"complement-{index}" if index else "primary"
        name = f"{stem}.onnx"
        files[name] = export(graph, name, inputs, expected)
        members.append(
            Member(
                file=name, sha256=sha256(files[name]), weight=weights[index], temperature=1.0, input=source
            )
        )
        if heatmaps is not None:
            name = f"{stem}.heatmap.onnx"
            try:
                files[name] = _export_heatmap(network, name, last_map, expected[LOGITS])
                heatmaps.append(HashedFile(file=name, sha256=sha256(files[name])))
            except TrainingError as error:
                trainer.progress.note(f"this model will have no heatmaps: {error}")
                heatmaps = None
    manifest = Manifest(
        classes=classes,
        members=tuple(members),
        alpha=None,
        offset=(0.0,) * len(classes),
        heatmaps=tuple(heatmaps) if heatmaps else None,
        training=training,
    )
    return with_self_test(Model(manifest, files).with_cascade(uncalibrated(weights, len(classes)), 0.0))


def _export_heatmap(network: Network, name: str, last_map: Tensor, logits: Tensor) -> bytes:
    if last_map.ndim != 4:
        raise TrainingError("its backbone ends in tokens, not in a feature map")
    last_map = last_map.contiguous()  # some backbones end channels-last, whose gradient ONNX cannot express
    target = torch.nn.functional.one_hot(logits.argmax(dim=1), logits.shape[1]).float()
    graph = heatmap_graph(network, last_map[:1], target[:1])
    expected = {HEATMAP: class_activation(network, last_map, target)}
    return export(graph, name, {LAST_MAP: last_map, "target": target}, expected, batched=False)
