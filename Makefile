PYTHON ?= python3
export ORT_DISABLE_TELEMETRY = 1

.PHONY: demo test test-gpu test-oldest bench

# Classify the sample images, in an environment that has the runtime and nothing else.
demo: .venv-runtime/installed
	.venv-runtime/bin/cel-edge predict fashion-mnist samples

test: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy --strict cel_edge training
	OMP_NUM_THREADS=1 .venv/bin/pytest --numprocesses 2 --dist loadfile

test-gpu: .venv/installed
	PYTHON=.venv/bin/python benchmarks/gpu.sh

# The runtime's tests, without PyTorch, on the oldest versions that pyproject.toml allows. Needs Python 3.10.
test-oldest:
	$(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/pip install --quiet --editable ".[dicom,report,onnx,dev]" --constraint tests/oldest.txt
	.venv-oldest/bin/pytest --ignore tests/training --ignore tests/quantizing --ignore tests/test_cluster.py

# DATA is a folder of full-size chest radiographs, in class folders.
bench: .venv/installed .venv-peers/installed
	.venv/bin/python benchmarks/speed.py "$(DATA)" --peers .venv-peers/bin/python

.venv-peers/installed: benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement $<
	.venv-peers/bin/pip uninstall --quiet --yes openvino-telemetry
	touch $@

.venv-runtime/installed: pyproject.toml
	$(PYTHON) -m venv .venv-runtime
	.venv-runtime/bin/pip install --quiet --editable .
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable ".[train,dicom,heic,xlsx,report,cluster,serve,dicom-node,watch,dev]"
	touch $@
