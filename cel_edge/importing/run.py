"""`cel-edge import` as a function."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from ..errors import MissingExtraError, SettingError, needs_extra
from ..fitting.calibration import uncalibrated
from ..inference.self_test import with_self_test
from ..model import Model, check_destination, sha256, write_model
from ..model.manifest import Manifest, Member
from ..system.files import StrPath
from ..text import markdown
from .description import Network, class_order, describe

PRIMARY_WEIGHT = 0.6

_LACKS = (
    "No check for unfamiliar images: it answers even for a picture of something else.",
    "No heatmaps.",
    "Not calibrated until `cel-edge tune`: confidences are the networks' own, and no result is uncertain.",
)


@dataclass(frozen=True)
class Imported:
    model: str  # the new model's hash
    lines: tuple[str, ...]  # how each network is fed, and what the model lacks, in words


def import_networks(
    networks: Sequence[Network | StrPath],
    output: StrPath,
    *,
    beta: Sequence[float] | None = None,
    ignore_metadata: bool = False,
    overwrite: bool = False,
) -> Imported:
    """Write the model folder `output`, with the first network as the primary and in its order of classes.

    A plain path serves for a file that says everything about itself. `beta` is the members' weights.
    """
    if find_spec("onnx") is None:
        raise MissingExtraError(needs_extra("Importing", "onnx"))
    from .source import read_source
    from .verify import proven_member

    if isinstance(networks, str | Path | Network) or not networks:
        raise SettingError("give a list of one or more networks")
    weights = _weights(beta, len(networks))
    check_destination(Path(output), overwrite)
    classes: tuple[str, ...] = ()
    members, files, lines = [], {}, []
    for index, (entry, weight) in enumerate(zip(networks, weights, strict=True)):
        network = entry if isinstance(entry, Network) else Network(entry)
        source = read_source(network, not ignore_metadata)
        description = describe(network, source.stated)
        classes = classes or description.classes
        order = class_order(network, description.classes, classes)
        file = f"complement-{index}.onnx" if index else "primary.onnx"
        files[file], one_by_one = proven_member(source, description, order)
        members.append(
            Member(file, sha256(files[file]), weight=weight, temperature=1.0, input=description.pixels)
        )
        lines.append(
            f"{file}, weight {weight:.3g}: {description}."
            + " It runs a batch one image at a time." * one_by_one
            + (f" Licence: {source.licence}" if source.licence else "")
        )
    cascade = uncalibrated(weights, len(classes))
    if cascade.alpha is None:
        lines.append("With these weights no early exit is exact, so every member runs on every image.")
    elif len(members) > 1:
        lines.append(f"The cascade is exact, with an early exit from a margin of {cascade.alpha:.3f}.")
    manifest = Manifest(classes=classes, members=tuple(members), alpha=cascade.alpha, offset=cascade.offset)
    model = with_self_test(Model(manifest, files, Path(output)))
    write_model(model, _card(classes, lines), Path(output), overwrite)
    return Imported(model.hash, (*lines, *_LACKS))


def _weights(beta: Sequence[float] | None, count: int) -> list[float]:
    if beta is None:
        beta = [PRIMARY_WEIGHT, *((1 - PRIMARY_WEIGHT) / (count - 1) for _ in range(count - 1))]
    if len(beta) != count or min(beta) <= 0 or not math.isfinite(sum(beta)):
        raise SettingError(f"--beta needs a weight above 0 for each of the {count} files")
    return [float(weight / sum(beta)) for weight in beta]


def _card(classes: Sequence[str], lines: Sequence[str]) -> str:
    return "\n".join(
        [
            "# An imported model\n",
            f"Classes: {markdown(', '.join(classes))}\n",
            "## Members\n",
            *(f"- {markdown(line)}" for line in lines),
            "\n## Limits\n",
            "- The networks were trained elsewhere, and their licences apply. Their training data is unknown",
            "  to cel-edge, and their accuracy is not measured here: run `cel-edge evaluate`.",
            *(f"- {lack}" for lack in _LACKS),
            "",
        ]
    )
