"""Check what `tune` was asked for against the model, before any image is read."""

from collections.abc import Mapping

from ..datasets import match_classes
from ..datasets.findings import finding_key
from ..errors import SettingError
from ..model import Model
from ..model.heads import has_sensitivity

Wanted = dict[int, tuple[int, float]]  # by head: a class, and the share of it to find


def check_may_differ(model: Model, may_differ: float | None) -> None:
    if may_differ is None:
        return
    if not 0 < may_differ < 1:
        raise SettingError(f"the share that may differ must lie between 0 and 1, not {may_differ}")
    training = model.manifest.training
    if model.cascade.stack or (training and training.method == "average"):
        kind = "stacked" if model.cascade.stack else "averaged"
        raise SettingError(f"{model.folder}: is {kind}, so it always runs every member and has no α to lower")


def wanted_sensitivities(model: Model, sensitivity: tuple[str, float] | Mapping[str, float] | None) -> Wanted:
    manifest = model.manifest
    asked = (
        dict(sensitivity) if isinstance(sensitivity, Mapping) else dict([sensitivity] if sensitivity else [])
    )
    if manifest.findings is not None:
        own = {finding_key(name): name for name in manifest.classes}
        asked = {own.get(finding_key(name), name): rate for name, rate in asked.items()}
    repeated = match_classes(list(asked), manifest.classes)
    dropped = [each for each in manifest.targets if manifest.classes.index(each.label) not in repeated]
    if (has_sensitivity(manifest) and not asked) or (manifest.findings is not None and dropped):
        raise SettingError(
            f"{model.folder}: was tuned to a sensitivity, which tuning again would drop; "
            "repeat `sensitivity=`, or tune the model that it came from"
        )
    if len(asked) > 1 and manifest.findings is None:
        raise SettingError("`sensitivity=` takes one class, since one class's gain is another's loss")
    wanted = {}
    for name, rate in asked.items():
        if not 0 < rate < 1:
            raise SettingError(f"the sensitivity must lie between 0 and 1, not {rate}")
        position = int(match_classes([name], manifest.classes)[0])
        if manifest.findings is None:
            wanted[0] = (position, rate)
        else:
            wanted[position] = (1, rate)
    return wanted
