"""Table 1 of Complementary Ensemble Learning: five backbones on three sets, with `--recipe paper`."""

from pathlib import Path
from typing import Any, NamedTuple

from recipes import SETS, labelled_set
from reporting import evaluated, print_table

from cel_edge.cli.terminal import TerminalProgress
from cel_edge.errors import SettingError
from cel_edge.model.manifest import PixelInput
from cel_edge.training import train
from cel_edge.training.networks.backbones import build_network


class Backbone(NamedTuple):
    names: tuple[str, ...]  # in timm: the first whose weights load is used
    size: int
    published: tuple[str, str, str]  # the single network's accuracy and the ensemble's, for each of COLUMNS


COLUMNS = ("eardrum", "caltech10", "chest_xray")
BACKBONES = {
    "ResNet152V2": Backbone(("resnetv2_152",), 224, ("83.13, 84.40", "98.49, 98.49", "83.07, 87.02")),
    "Xception": Backbone(("legacy_xception.tf_in1k",), 224, ("81.04, 81.80", "98.49, 98.51", "83.81, 86.06")),
    "InceptionResNetV2": Backbone(
        ("inception_resnet_v2.tf_in1k",), 299, ("81.88, 81.90", "98.11, 98.49", "84.78, 86.22")
    ),
    "InceptionV3": Backbone(
        ("inception_v3.tf_in1k", "inception_v3.tv_in1k"),
        299,
        ("81.67, 82.30", "97.74, 97.79", "83.65, 86.06"),
    ),
    "VGG16": Backbone(("vgg16.tv_in1k",), 224, ("78.70, 79.50", "95.47, 95.50", "86.50, 86.54")),
}
# What two cores can afford: the trunk runs once for each image, and only the tails train.
FROZEN = {"freeze": "trunk", "augment": "none"}
FROZEN_EPOCHS = {"eardrum": 4, "caltech10": 2, "chest_xray": 1}


def run(data: Path, work: Path, whole: bool, threads: int | None) -> None:
    rows = []
    for title, backbone in BACKBONES.items():
        name = next(filter(has_weights, backbone.names), None)
        if name is None:
            continue
        for column, published in zip(COLUMNS, backbone.published, strict=True):
            if not (whole or column == "eardrum" or title == "InceptionV3"):
                continue
            settings = SETS[column] | {"backbone": name, "size": backbone.size, "threads": threads}
            if not whole:
                settings |= FROZEN | {"epochs": FROZEN_EPOCHS[column]}
            elif column == "eardrum":
                settings["augment"] = "rotate-flip"  # as in the paper
            model = work / f"{column}.{name}.{'whole' if whole else 'frozen'}"
            cells = cell(labelled_set(data, column, 0, work), model, settings)
            rows.append([f"{title}, `{name}`", column, published, *cells])
    print_table(["Backbone", "Set", "The paper", "Ours", "Mended, made", "p"], rows, texts=2)


def has_weights(name: str) -> bool:
    try:
        build_network(name, None, 2, PixelInput(size=224, channels=3))
    except SettingError as error:
        TerminalProgress().note(str(error))
        return False
    return True


def cell(labelled: Path, model: Path, settings: dict[str, Any]) -> list[str]:
    stored = model.with_name(f"{model.name}.json")
    if not model.exists():
        train(labelled, model, recipe="paper", resume=True, progress=TerminalProgress(), **settings)
    result = evaluated(model, labelled, stored, group=settings.get("group"), threads=settings["threads"])
    primary, *_, ensemble = result.comparison
    accuracies = ", ".join(f"{100 * each.accuracy.value:.2f}" for each in (primary, ensemble))
    return [accuracies, f"{ensemble.mended}, {ensemble.made}", f"{ensemble.p_value:.2g}"]
