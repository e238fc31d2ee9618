"""From trained members to ONNX files."""
