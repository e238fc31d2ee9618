"""The model card that training writes. It holds no path and no file name of the training machine."""

import shlex
from dataclasses import fields

from cel_edge.text import markdown, printable

from ..plan import Plan
from ..settings import RANDOM_WEIGHTS, Settings
from .summary import Summary

_METHODS = {
    "complementary": "A Complementary Ensemble of",
    "average": "The average of independently trained copies of",
    "stacked": "A softmax layer over independently trained copies of",
}


def model_card(settings: Settings, plan: Plan, summary: Summary) -> str:
    sizes = f"The primary sees {plan.primary.input.size} px"
    if plan.members > 1:
        closer = f"see {plan.complement.input.size} px"
        sizes += f", and the complements {'are tails on its trunk' if plan.complement.tail_only else closer}"
    later = "the low-margin part of the one before" if plan.thresholds else "the same"
    parts = [
        f"# Model {summary.model}",
        f"{_METHODS[plan.method]} `{plan.backbone}`. {sizes}. It was made with:",
        f"    {printable(shlex.join(_command(settings)))}",
        "## Data",
        _table(summary.subset_table()),
        f"X_0 is the primary's training set, and each later X_i {later}. "
        "Record the licences of the images and of the pretrained weights here before you share the model.",
        "## Results",
        _table(summary.result_table()),
        " ".join(summary.sentences()),
        "## Limits",
        "This is not a medical device. It knows only these classes, and images like those it trained on. "
        "Measure it with `cel-edge evaluate` on images from the place where it will be used.",
    ]
    return "\n\n".join(parts) + "\n"


def _command(settings: Settings) -> list[str]:
    words = ["cel-edge", "train", "DATA", "-o", "MODEL"]
    for field in fields(settings):
        value = getattr(settings, field.name)
        if value != field.default and field.name not in ("device", "threads"):
            if field.name in ("weights", "primary") and value != RANDOM_WEIGHTS:
                value = "FILE"
            text = ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
            words += [f"--{field.name.replace('_', '-')}", text]
    return words


def _table(rows: list[list[str]]) -> str:
    header, *body = ([markdown(cell) for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))
