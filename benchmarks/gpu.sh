#!/usr/bin/env bash
# The GPU tests and timings, with no downloads, in a Python (3.11 or later) that has PyTorch and timm.
# Arguments are wheels of whatever else it lacks, such as msgspec, pydicom and filelock.
# To try this script without a GPU: DEVICE=cpu PER_CLASS=14 EPOCHS=1 benchmarks/gpu.sh
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
device=${DEVICE:-cuda}
epochs=${EPOCHS:-3}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export ORT_DISABLE_TELEMETRY=1 HF_HUB_OFFLINE=1 PYTHONSAFEPATH=1 PYTHONPATH="$work/packages:$PWD/tests"

rm -rf build  # setuptools would put the files of an earlier build into the wheel
"$python" -m pip install --quiet --no-index --no-deps --no-build-isolation --target "$work/packages" . "$@"
if [[ $device == cuda ]]; then
    # This fails where the tests would only be skipped.
    "$python" -c "import torch; print(torch.cuda.get_device_name())"
fi
"$python" -m pytest -m gpu -rs tests/inference/test_providers.py tests/training

"$python" -c "import pathlib, samples; samples.write_set(pathlib.Path('$work/data'), ${PER_CLASS:-1000}, size=224)"
train=("$python" -m cel_edge train "$work/data" --weights random --epochs "$epochs" --device "$device")
echo "== One network at 224 px, with the audit, validation, calibration and export"
time "${train[@]}" -o "$work/one" --expert none --complements 0 --size 224 --batch 32
echo "== The same network and steps in timm's own loop"
time "$python" benchmarks/timm_loop.py "$work/data" --epochs "$epochs" --device "$device" --batch 32
echo "== A primary and its complement"
time "${train[@]}" -o "$work/cascade" --expert none

# Each names its provider. That of `auto` is the CPU too, unless ONNX Runtime is a CUDA build.
for place in auto cpu; do
    "$python" -m cel_edge benchmark chest-xray "$work/data" --device $place
done
