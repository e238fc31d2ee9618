PYTHON ?= python3
# Where the Pythons for other platforms are kept.
export PLATFORMS ?= .platforms
export ORT_DISABLE_TELEMETRY = 1
SOURCES := $(shell find cel_edge training models -name '*.py' -o -name manifest.json)

.PHONY: demo test test-gpu test-arm test-windows test-oldest bench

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

# The runtime's tests on ARM under QEMU, on Windows under Wine, and on Python 3.10 with the oldest versions
# that pyproject.toml allows. TESTS="tests/images -k dicom" runs only those.
test-arm test-windows test-oldest: test-%: $(PLATFORMS)/reference/answers.json
	.ci/set-up $*
	.ci/test-on $* $(TESTS)

$(PLATFORMS)/reference/answers.json: .venv/installed tests/reference.py tests/samples.py $(SOURCES)
	OMP_NUM_THREADS=1 .venv/bin/python tests/reference.py $(PLATFORMS)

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
	.venv/bin/pip install --quiet --editable ".[train,dicom,heic,report,cluster,serve,dicom-node,watch,dev]"
	touch $@
