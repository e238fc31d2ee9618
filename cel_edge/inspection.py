"""What a model is, and whether it runs here."""

from typing import Any

import msgspec

from .inference.classifier import Classifier
from .inference.sessions import runtime_version


def inspect(classifier: Classifier) -> dict[str, Any]:
    """What `cel-edge inspect --json` prints. Raises DeviceError if the self-test fails."""
    model, manifest = classifier.model, classifier.model.manifest
    return {
        "model": model.hash,
        "format": manifest.format,
        "classes": list(manifest.classes),
        "alpha": classifier.cascade.alpha,
        "exact": classifier.cascade.exact,
        "stacked": manifest.stack is not None,
        "offset": list(manifest.offset),
        "uncertain_below": manifest.uncertain_below,
        "members": [
            msgspec.to_builtins(member) | {"bytes": len(model.files[member.file])}
            for member in manifest.members
        ],
        "unfamiliar": manifest.unfamiliar is not None,
        "heatmaps": manifest.heatmaps is not None,
        "provider": classifier.provider,
        "onnxruntime": runtime_version(),
        "self_test": classifier.self_test() if manifest.self_test else None,
    }
