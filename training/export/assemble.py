"""From trained members to their ONNX files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from cel_edge.errors import TrainingError
from cel_edge.images import Pixels
from cel_edge.inference.self_test import with_self_test
from cel_edge.model import Model, sha256
from cel_edge.model.cascade import exact_alpha
from cel_edge.model.heads import blank_findings
from cel_edge.model.manifest import (
    FEATURES,
    HEATMAP,
    LAST_MAP,
    LOGITS,
    HashedFile,
    Manifest,
    Member,
    PixelInput,
    Reading,
    Training,
)
from cel_edge.progress import Progress

from ..experts.fit import FittedExpert
from ..loop.fit import Fitted
from ..networks.trunk import Trunk
from .expert_graphs import ExpertGraph, ExpertHeatmap
from .graphs import ComplementGraph, PrimaryGraph, TailGraph, class_activation, heatmap_graph, plain_images
from .onnx_writer import export

Examples = Callable[[PixelInput], Pixels]  # a few real images, on which each file is compared with PyTorch

_EXPERT_EXAMPLES = 2  # each is slow


@dataclass(frozen=True)
class Exported:
    """What the manifest says of the members, before they are calibrated, and the files that it names."""

    members: tuple[Member, ...]
    heatmaps: tuple[HashedFile, ...] | None
    files: dict[str, bytes]


@dataclass(frozen=True)
class _Files:
    stem: str
    input: PixelInput | str
    graph: bytes
    heatmap: bytes | TrainingError  # or why there is none


def assemble(
    fitted: Sequence[Fitted | FittedExpert],
    beta: Sequence[float],
    trunk: Trunk,
    examples: Examples,
    progress: Progress,
) -> Exported:
    """Export every member, and its heatmap graph."""
    networks = [member for member in fitted if isinstance(member, Fitted)]
    exported = []
    for index, member in enumerate(progress.track(fitted, "Exporting", len(fitted))):
        pixels = torch.from_numpy(examples(member.plan.input))
        if isinstance(member, Fitted):
            exported.append(_export_network(index, networks, trunk, pixels))
        else:
            exported.append(_export_expert(index - len(networks) + 1, member, pixels[:_EXPERT_EXAMPLES]))

    files = {}
    members = []
    for each, weight in zip(exported, beta, strict=True):
        name = f"{each.stem}.onnx"
        files[name] = each.graph
        members.append(
            Member(file=name, sha256=sha256(each.graph), weight=weight, temperature=1.0, input=each.input)
        )
    heatmaps = {}
    for each in exported:
        if isinstance(each.heatmap, TrainingError):
            progress.note(f"This model will have no heatmaps: {each.heatmap}")
            return Exported(tuple(members), None, files)
        heatmaps[f"{each.stem}.heatmap.onnx"] = each.heatmap
    hashed = tuple(HashedFile(file=name, sha256=sha256(content)) for name, content in heatmaps.items())
    return Exported(tuple(members), hashed, files | heatmaps)


def uncalibrated_model(
    exported: Exported,
    classes: tuple[str, ...],
    *,
    findings: bool,
    trim_borders: bool,
    training: Training | None,
) -> Model:
    """A model that runs and has its self-test, but has no temperatures or thresholds yet."""
    members = exported.members
    manifest = Manifest(
        classes=classes,
        members=members,
        alpha=exact_alpha([member.weight for member in members]),
        offset=() if findings else (0.0,) * len(classes),
        findings=blank_findings(len(classes), len(members)) if findings else None,
        heatmaps=exported.heatmaps,
        reading=Reading(trim_borders=trim_borders),
        training=training,
    )
    return with_self_test(Model(manifest, exported.files))


def _export_network(index: int, fitted: Sequence[Fitted], trunk: Trunk, pixels: Tensor) -> _Files:
    plan = fitted[index].plan
    network = fitted[index].network.cpu().to(memory_format=torch.contiguous_format)
    network.eval().requires_grad_(False)
    last_map = network.last_map(plain_images(pixels))
    source: PixelInput | str = plan.input
    inputs = {"pixels": pixels}
    expected = {LOGITS: network(plain_images(pixels)), LAST_MAP: last_map}
    graph: torch.nn.Module
    if index == 0:
        graph = PrimaryGraph(network, trunk, pixels)
        expected = dict(zip(PrimaryGraph.outputs, graph(pixels), strict=True)) | expected
    elif plan.shares_trunk:
        graph = TailGraph(network, trunk, plan.input)
        from_primary = PrimaryGraph(fitted[0].network, trunk, pixels)(pixels)
        source = FEATURES
        inputs = {FEATURES: from_primary[PrimaryGraph.outputs.index(FEATURES)]}
    else:
        graph = ComplementGraph(network)
    stem = f"complement-{index}" if index else "primary"
    content = export(graph, f"{stem}.onnx", inputs, expected, backbone=plan.backbone)
    if last_map.ndim != 4:
        return _Files(
            stem, source, content, TrainingError("its backbone ends in tokens, not in a feature map")
        )

    last_map = last_map.contiguous()  # some backbones end channels-last, whose gradient ONNX cannot express
    target = _likeliest(expected[LOGITS])
    heatmap = heatmap_graph(network, last_map[:1], target[:1])
    shares = class_activation(network, last_map, target)
    return _Files(
        stem, source, content, _export_heatmap(heatmap, stem, plan.backbone, last_map, target, shares)
    )


def _export_expert(number: int, member: FittedExpert, pixels: Tensor) -> _Files:
    stem = f"expert-{number}"
    backbone = member.plan.backbone
    graph = ExpertGraph(member.network)
    logits, maps = graph(pixels)
    expected = {LOGITS: logits, LAST_MAP: maps}
    content = export(graph, f"{stem}.onnx", {"pixels": pixels}, expected, backbone=backbone)

    target = _likeliest(logits)
    heatmap = ExpertHeatmap(member.network)
    shares = torch.cat([heatmap(maps[[row]], target[[row]]) for row in range(len(maps))])
    return _Files(
        stem, member.plan.input, content, _export_heatmap(heatmap, stem, backbone, maps, target, shares)
    )


def _export_heatmap(
    graph: torch.nn.Module, stem: str, backbone: str, maps: Tensor, target: Tensor, expected: Tensor
) -> bytes | TrainingError:
    inputs = {LAST_MAP: maps, "target": target}
    try:
        return export(
            graph, f"{stem}.heatmap.onnx", inputs, {HEATMAP: expected}, backbone=backbone, batched=False
        )
    except TrainingError as error:
        return error


def _likeliest(logits: Tensor) -> Tensor:
    return torch.nn.functional.one_hot(logits.argmax(dim=1), logits.shape[1]).float()
