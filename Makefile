PYTHON ?= python3
VENV := .venv
PY := $(VENV)/bin/python
export PYTHONPATH := $(CURDIR)

.PHONY: build demo test test-tensors test-arm64 test-windows cross-macos lint bench docs gpu gpu-wheels

# `$(VENV)/has-NAME` records that the extra NAME is installed. Python compiles what it imports.
$(VENV)/has-build: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(PY) -m pip install --quiet --no-compile "pip>=26.3" "setuptools>=77" "Cython>=3.3" scipy
	touch $@

$(VENV)/has-%: $(VENV)/has-build
	$(PY) -m pip install --quiet --no-compile --no-build-isolation --only-deps ".[$*]"
	touch $@

.PRECIOUS: $(VENV)/has-%

build: $(VENV)/has-build
	$(PY) setup.py --quiet build_ext --inplace

# It runs where it is built, so one instruction set is enough.
demo: $(VENV)/has-demo
	ARRAYCLUST_BUILD=native $(PY) setup.py --quiet build_ext --inplace
	$(PY) examples/photograph.py demo.png

test: build $(VENV)/has-test $(VENV)/has-plot $(VENV)/has-dask
	OPENBLAS_NUM_THREADS=1 $(PY) -m pytest --quiet --numprocesses=auto --dist=loadfile --ignore=tests/tensors

# Apart from `test`, since PyTorch is a large download.
test-tensors: build $(VENV)/has-test $(VENV)/has-plot $(VENV)/has-test-tensors
	$(PY) -m pytest --quiet --require-tensors tests/tensors

# Emulation is slow: TESTS=tests/grid or TESTS=--every=7 runs a part.
test-arm64: $(VENV)/has-build
	bash scripts/test_arm64.sh $(TESTS)

test-windows: $(VENV)/has-cross
	bash scripts/test_windows.sh $(TESTS)

# It compiles and links, but runs nothing.
cross-macos: $(VENV)/has-cross
	bash scripts/cross_compile.sh osx-arm64
	bash scripts/cross_compile.sh osx-64

lint: build $(VENV)/has-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(PY) -m mypy.stubtest arrayclust._ext --mypy-config-file pyproject.toml --allowlist scripts/stubtest-allowlist.txt
	PATH="$(CURDIR)/$(VENV)/bin:$$PATH" cython-lint arrayclust
	$(VENV)/bin/lint-imports

bench: build $(VENV)/has-bench
	$(PY) -m benchmarks

docs: build $(VENV)/has-docs $(VENV)/has-plot
	rm -rf docs/generated build/docs
	$(PY) -m sphinx -M html docs build/docs --quiet --fail-on-warning
	@echo "Open build/docs/html/index.html"

gpu:
	PYTHON=$(PYTHON) bash scripts/gpu.sh

gpu-wheels:
	PYTHON=$(PYTHON) bash scripts/gpu.sh wheels
