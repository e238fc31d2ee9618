#!/usr/bin/env bash
# The GPU tests and timings, with no downloads, in a Python (3.11 or later) that has PyTorch and timm.
# Arguments are wheels of whatever else it lacks, such as msgspec, pydicom and filelock.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export ORT_DISABLE_TELEMETRY=1 HF_HUB_OFFLINE=1 PYTHONSAFEPATH=1 PYTHONPATH="$work/packages:$PWD/tests"

rm -rf build  # setuptools would put the files of an earlier build into the wheel
"$python" -m pip install --quiet --no-index --no-deps --no-build-isolation --target "$work/packages" . "$@"
# This fails where the tests would only be skipped.
"$python" -c "import torch; print(torch.cuda.get_device_name())"
"$python" -m pytest -m gpu -rs tests/inference/test_providers.py tests/training

"$python" -c "import pathlib, samples; samples.write_set(pathlib.Path('$work/data'), 1000, size=224)"
for device in cuda cpu; do
    echo "== Training with --device $device"
    time "$python" -m cel_edge train "$work/data" -o "$work/$device" --weights random --epochs 3 --device $device
done
# Each names its provider. That of `auto` is the CPU too, unless ONNX Runtime is a CUDA build.
for device in auto cpu; do
    "$python" -m cel_edge benchmark chest-xray "$work/data" --device $device
done
