"""What every ONNX file in a model folder keeps to, whoever writes it."""

from typing import Any

import onnx

OPSET = 18
IR_VERSION = 8  # ONNX Runtime 1.17 loads no later one than 9


def strip(model: onnx.ModelProto) -> None:
    """Remove notes from every part of a model: an exporter's hold paths of the machine it ran on."""
    parts: list[Any] = [model]
    while parts:
        part = parts.pop()
        for field, value in part.ListFields():
            if field.name in ("metadata_props", "doc_string", "value_info"):
                part.ClearField(field.name)
            elif field.message_type:
                parts.extend([value] if hasattr(value, "ListFields") else value)
