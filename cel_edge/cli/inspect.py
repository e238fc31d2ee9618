"""cel-edge inspect"""

from typing import Any

import click

from .. import inspection
from ..inference.classifier import Classifier
from .options import device_options, json_option
from .terminal import show, show_json, show_table


@click.command()
@click.argument("model")
@json_option
@device_options
def inspect(model: str, as_json: bool, **options: Any) -> None:
    """Say what a model is, check its files, and test its answers on this device."""
    facts = inspection.inspect(Classifier.load(model, **options))
    if as_json:
        show_json(facts)
        return
    cascade = "every member runs on every image" + ", under a stacked layer" * facts["stacked"]
    if facts["alpha"] is not None:
        cascade = (
            f"early exit from a margin of {facts['alpha']:.3f}, {'exact' if facts['exact'] else 'not exact'}"
        )
    show(
        f"Model       {facts['model']}, format {facts['format']}; every file matches its hash",
        f"Classes     {', '.join(facts['classes'])}",
        f"Cascade     {cascade}",
        f"Uncertain   below a margin of {facts['uncertain_below']:.3f}",
        f"Unfamiliar  {'checked' if facts['unfamiliar'] else 'not checked'}",
        f"Heatmaps    {'yes' if facts['heatmaps'] else 'no'}",
        f"Runs on     {facts['provider']}, ONNX Runtime {facts['onnxruntime']}",
        f"Self-test   {'passed' if facts['self_test'] else 'this model has none'}",
        "",
    )
    show_table(
        ["Member", "Input", "Weight", "Temperature", "MB"],
        (
            [
                m["file"],
                _input(m["input"]),
                "stacked" if facts["stacked"] else f"{m['weight']:.3f}",
                f"{m['temperature']:.2f}",
                f"{m['bytes'] / 1e6:.1f}",
            ]
            for m in facts["members"]
        ),
    )


def _input(source: str | dict[str, Any]) -> str:
    return (
        f"the primary's {source}" if isinstance(source, str) else "{size}×{size}×{channels}".format(**source)
    )
