"""What a model is, and whether it runs here."""

from typing import Any

import msgspec

from .inference.classifier import Classifier
from .inference.sessions import runtime_version
from .model.wording import describe_promise, intended_use


def inspect(classifier: Classifier) -> dict[str, Any]:
    """What `cel-edge inspect` prints as JSON. Raises DeviceError if the self-test fails."""
    model = classifier.model
    manifest = model.manifest
    return {
        "model": model.hash,
        "format": manifest.format,
        "classes": list(manifest.classes),
        "intended_use": intended_use(model),
        "promise": msgspec.to_builtins(manifest.promise),
        "findings": msgspec.to_builtins(manifest.findings),
        "promise_in_words": describe_promise(model),
        "targets": msgspec.to_builtins(manifest.targets),
        "reading": msgspec.to_builtins(manifest.reading),
        "checks": msgspec.to_builtins(manifest.checks),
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
