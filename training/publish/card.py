"""The model card that training writes. It holds no path and no file name of the training machine."""

import re
import shlex
from dataclasses import fields

from cel_edge.model import Model
from cel_edge.model.wording import intended_use
from cel_edge.text import markdown, printable

from ..plan import Plan
from ..settings import RANDOM_WEIGHTS, Settings
from .figures import Table
from .summary import Summary

_METHODS = {
    "complementary": "A Complementary Ensemble of",
    "average": "The average of independently trained copies of",
    "stacked": "A softmax layer over independently trained copies of",
}
_CODE = re.compile(r"(`ok`|`[a-z_]+=`)")
_PATHS = {"weights": "FILE", "primary": "FILE", "foreign": "DIR", "start_from": "START"}
_OPTION_NAMES = {"start_from": "from"}  # those that are not spelled as their keyword
_NOT_IN_THE_COMMAND = ("device", "threads", "intended_use")


def model_card(model: Model, settings: Settings, plan: Plan, summary: Summary, start: Model | None) -> str:
    """`start` is the model that the run started from."""
    later = "the low-margin part of the one before" if plan.method == "complementary" else "the same"
    labels = "classes" if model.manifest.findings is None else "findings"
    parts = [
        f"# Model {summary.model}",
        f"{_members(plan, start)} Its files take {summary.size / 1e6:,.1f} MB. It was made with:",
        f"    {printable(shlex.join(_command(settings, len(summary.validation.sites))))}",
        "## Intended use",
        markdown(intended_use(model)),
        "## Data",
        _table(summary.subset_table()),
        f"X_0 is the primary's training set, and each later X_i is {later}. "
        "Record the licences of the images and of the pretrained weights here before you share the model.",
        "## Results",
        *(_table(table) for table in summary.result_tables(numbered_sites=True)),
        "\n".join(f"- {_sentence(line)}" for line in summary.sentences()),
        "## Limits",
        f"This is not a medical device. It knows only these {labels}, and images like those it trained on. "
        "Measure it with `cel-edge evaluate` on images from the place where it will be used.",
    ]
    return "\n\n".join(parts) + "\n"


def _members(plan: Plan, start: Model | None) -> str:
    primary, *complements = plan.networks
    sizes = f"The primary sees {primary.input.size} px"
    if complements and complements[0].shares_trunk:
        sizes += ", and the complements are tails on its trunk"
    elif complements:
        sizes += f", and the complements see {complements[0].input.size} px"
    sentences = [f"{_METHODS[plan.method]} `{primary.backbone}`.", f"{sizes}."]
    if plan.chooses_augment:
        sentences.append(f"Training chose the augmentation `{primary.augment}`.")
    for number, expert in enumerate(plan.experts, start=1):
        sentences.append(f"Expert {number} is a frozen `{expert.backbone}` at {expert.input.size} px.")
    if start:
        sentences.append(f"Training started from model {start.hash}, whose data and limits also apply.")
    return " ".join(sentences)


def _command(settings: Settings, sets: int) -> list[str]:
    data = [f"DATA{number}" for number in range(1, sets + 1)] or ["DATA"]
    words = ["cel-edge", "train", *data, "-o", "MODEL"]
    for field in fields(settings):
        value = getattr(settings, field.name)
        if value == field.default or field.name in _NOT_IN_THE_COMMAND:
            continue
        flag = "--" + _OPTION_NAMES.get(field.name, field.name.replace("_", "-"))
        if field.name == "expert":
            for name in settings.named_experts or ["none"]:
                words += [flag, name]
        elif field.name in _PATHS and (field.name, value) != ("weights", RANDOM_WEIGHTS):
            words += [flag, _PATHS[field.name]]
        elif isinstance(value, tuple | list):
            words += [flag, ",".join(map(str, value))]
        else:
            words += [flag, str(value)]
    return words


def _sentence(text: str) -> str:
    """Class names in it stay plain text, while the status `ok` and keywords stay code."""
    parts = _CODE.split(text)
    return "".join(part if _CODE.fullmatch(part) else markdown(part) for part in parts)


def _table(rows: Table) -> str:
    header, *body = ([markdown(cell) for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))
