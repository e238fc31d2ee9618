"""`cel-edge import` as a function."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import SettingError, require
from ..inference.self_test import with_self_test
from ..model import Model, check_destination, sha256, write_model
from ..model.cascade import exact_alpha, member_weights
from ..model.heads import blank_findings, check_intended_use, unproven
from ..model.manifest import Manifest, Member
from ..model.wording import intended_use as stated_use
from ..system.files import StrPath
from ..text import markdown
from .description import Network, class_order, describe

PRIMARY_WEIGHT = 0.6

_LACKS = (
    "Every result is uncertain until `cel-edge tune` has calibrated the model on labelled images.",
    "Until then it has no check for unfamiliar images, and its confidences are the networks' own.",
    "It has no heatmaps.",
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
    intended_use: str | None = None,
    ignore_metadata: bool = False,
    overwrite: bool = False,
) -> Imported:
    """Write the model folder `output`, with the first network as the primary and in its order of classes.

    A plain path serves for a file that says everything about itself. `beta` is the members' weights.
    The model says `uncertain` to every image until it is tuned.
    """
    require("Importing", "onnx", "onnx")
    from .source import read_source
    from .verify import verified_member

    if isinstance(networks, str | Path | Network) or not networks:
        raise SettingError("give a list of one or more networks")
    check_intended_use(intended_use)
    weights = member_weights(_usual_beta(len(networks)) if beta is None else beta, len(networks))
    check_destination(Path(output), overwrite)
    classes: tuple[str, ...] = ()
    findings = False
    members = []
    files = {}
    lines = []
    for index, (entry, weight) in enumerate(zip(networks, weights, strict=True)):
        network = entry if isinstance(entry, Network) else Network(entry)
        source = read_source(network, not ignore_metadata)
        description = describe(network, source.stated)
        if index == 0:
            classes = description.classes
        order = class_order(network, description.classes, classes)
        member = verified_member(source, description, order, primary=index == 0)
        if index == 0:
            findings = member.meaning.findings
        elif member.meaning.findings != findings:
            raise SettingError(
                f"{source.name}: {member.meaning.in_words(description.classes)}, unlike the primary; "
                "either every member scores findings or none does"
            )
        file = f"complement-{index}.onnx" if index else "primary.onnx"
        files[file] = member.content
        members.append(
            Member(file, sha256(member.content), weight=weight, temperature=1.0, input=description.pixels)
        )
        line = f"{file}, weight {weight:.3g}: {description}; {member.meaning.in_words(description.classes)}."
        if member.one_by_one:
            line += " It runs a batch one image at a time."
        if source.licence:
            line += f" Licence: {source.licence}"
        lines.append(line)

    manifest = _untuned(classes, findings, tuple(members), intended_use)
    if manifest.alpha is None:
        lines.append("With these weights no early exit is exact, so every member runs on every image.")
    elif len(members) > 1:
        lines.append(f"The cascade is exact, with an early exit from a margin of {manifest.alpha:.3f}.")
    model = with_self_test(Model(manifest, files, Path(output)))
    write_model(model, _card(model, lines), Path(output), overwrite)
    return Imported(model.hash, (*lines, *_LACKS))


def _usual_beta(members: int) -> list[float]:
    complements = members - 1
    return [PRIMARY_WEIGHT, *((1 - PRIMARY_WEIGHT) / complements for _ in range(complements))]


def _untuned(
    classes: tuple[str, ...], findings: bool, members: tuple[Member, ...], intended_use: str | None
) -> Manifest:
    return Manifest(
        classes=classes,
        members=members,
        alpha=exact_alpha([member.weight for member in members]),
        offset=() if findings else (0.0,) * len(classes),
        uncertain_below=1.0,
        intended_use=intended_use,
        promise=None if findings else unproven(len(classes)),
        findings=blank_findings(len(classes), len(members)) if findings else None,
    )


def _card(model: Model, lines: Sequence[str]) -> str:
    noun = "Classes" if model.manifest.findings is None else "Findings"
    return "\n".join(
        [
            "# An imported model\n",
            f"{noun}: {markdown(', '.join(model.manifest.classes))}\n",
            f"Intended use: {markdown(stated_use(model))}\n",
            "## Members\n",
            *(f"- {markdown(line)}" for line in lines),
            "\n## Limits\n",
            "- The networks were trained elsewhere, and their licences apply. Their training data is unknown",
            "  to cel-edge, and their accuracy is not measured here: run `cel-edge evaluate`.",
            *(f"- {lack}" for lack in _LACKS),
            "",
        ]
    )
