"""cel-edge inspect"""

from typing import Any

import click

from .. import inspection
from ..inference.classifier import Classifier
from ..model.familiarity import Familiarity
from ..model.manifest import Manifest, Reading
from ..model.wording import describe_target
from ..text import listed
from .options import device_options, json_option
from .terminal import show, show_json, show_table

_EXAMPLE = """\b
Example:
  cel-edge inspect chest-xray
"""


@click.command(short_help="Describe a model, and test it on this device.", epilog=_EXAMPLE)
@click.argument("model")
@json_option
@device_options
def inspect(model: str, as_json: bool, **options: Any) -> None:
    """Say what a model is for and what its `ok` is worth, check its files, and test its answers here.

    MODEL is a model folder or the name of a shipped model.
    """
    classifier = Classifier.load(model, **options)
    facts = inspection.inspect(classifier)
    if as_json:
        show_json(facts)
        return
    manifest = classifier.model.manifest
    terms = {
        "Model": [f"{facts['model']}, format {facts['format']}; every file matches its hash"],
        "Intended use": [facts["intended_use"]],
        "Classes" if manifest.findings is None else "Findings": [", ".join(manifest.classes)],
        "Status ok": facts["promise_in_words"],
        "Targets": [describe_target(target) for target in manifest.targets],
        "Offsets": _offsets(manifest),
        "Cascade": [_cascade(facts)],
        "Uncertain": _uncertain(manifest),
        "Unfamiliar": [_checks(classifier.familiarity)],
        "Reading": _reading(manifest.reading),
        "Heatmaps": ["yes" if facts["heatmaps"] else "no"],
        "Runs on": [f"{facts['provider']}, ONNX Runtime {facts['onnxruntime']}"],
        "Self-test": ["passed" if facts["self_test"] else "this model has none"],
    }
    for term, lines in terms.items():
        for number, line in enumerate(lines):
            show(f"{'' if number else term:<14}{line}")
    show("")
    show_table(
        ["Member", "Input", "Weight", "Temperature", "MB"],
        (
            [
                member["file"],
                _input(member["input"]),
                "stacked" if facts["stacked"] else f"{member['weight']:.3f}",
                "by finding" if manifest.findings else f"{member['temperature']:.2f}",
                f"{member['bytes'] / 1e6:.1f}",
            ]
            for member in facts["members"]
        ),
    )


def _cascade(facts: dict[str, Any]) -> str:
    if facts["stacked"]:
        return "every member runs on every image, under a stacked layer"
    if facts["alpha"] is None:
        return "every member runs on every image"
    return f"early exit from a margin of {facts['alpha']:.3f}, {'exact' if facts['exact'] else 'not exact'}"


def _offsets(manifest: Manifest) -> list[str]:
    if not any(manifest.offset):
        return []
    return [
        listed([f"{name} {b:+.2f}" for name, b in zip(manifest.classes, manifest.offset, strict=True)], 20)
    ]


def _uncertain(manifest: Manifest) -> list[str]:
    if manifest.findings is not None:
        return []
    if manifest.promise is None:
        return [f"below a margin of {manifest.uncertain_below:.3f}"]
    bars = [bar for bar in manifest.promise.ok_from if bar is not None]
    if not bars:
        return ["always"]
    if min(bars) == max(bars):
        return [f"below a certainty of {bars[0]:.3f}"]
    return [f"below a certainty of {min(bars):.3f} to {max(bars):.3f}, by label"]


def _checks(familiarity: Familiarity | None) -> str:
    if familiarity is None:
        return "not checked"
    checks = ["checked"]
    if familiarity.foreign_gates:
        checks.append("also against foreign examples")
    if familiarity.colour_gate:
        checks.append("also for swapped red and blue")
    return ", ".join(checks)


def _reading(reading: Reading) -> list[str]:
    parts = []
    if reading.bits:
        parts.append(f"{reading.bits} bits")
    if reading.crop:
        parts.append(f"crop {reading.crop if reading.crop == 'square' else ','.join(map(str, reading.crop))}")
    if reading.trim_borders:
        parts.append("uniform bars are trimmed")
    if reading.for_processing:
        parts.append("takes DICOM FOR PROCESSING")
    return ["; ".join(parts)] if parts else []


def _input(source: str | dict[str, Any]) -> str:
    return (
        f"the primary's {source}" if isinstance(source, str) else "{size}×{size}×{channels}".format(**source)
    )
