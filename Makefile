PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
DEV_INSTALLED := .venv/dev-installed
export HF_HUB_DISABLE_TELEMETRY := 1
# The tests start hundreds of processes, which would each compile ccd again.
unexport PYTHONDONTWRITEBYTECODE
PYTEST := $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

.PHONY: demo install dev models lint test test-fast test-vllm test-cuda constraints

demo: $(INSTALLED)
	$(BIN)/ccd demo ccd-demo

install: $(INSTALLED)

dev: $(DEV_INSTALLED)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "ccd needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --disable-pip-version-check -c constraints.txt -e .
	touch $@

$(DEV_INSTALLED): pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --disable-pip-version-check -c constraints.txt -e '.[dev]'
	touch $@ $(INSTALLED)

# Tests talk to loopback only, so their models and Label Studio are fetched first.
models: $(DEV_INSTALLED)
	$(BIN)/python -m tests.support.fetch_models

lint: $(DEV_INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: models
	$(PYTEST)

test-fast: $(DEV_INSTALLED)
	$(PYTEST) -m 'not slow'

# Installs vLLM, about 10 GB, in a private environment. It needs no GPU.
test-vllm: $(DEV_INSTALLED)
	$(BIN)/pytest -s tests/backends/real_vllm.py

# Needs a CUDA card.
test-cuda: $(DEV_INSTALLED)
	$(BIN)/pytest tests/backends/real_cuda.py

# Pins what is installed now. GPU libraries follow from torch's pin, and differ by platform.
constraints: $(DEV_INSTALLED)
	$(BIN)/python -m pip list --format=freeze --exclude-editable \
		| awk '/^nvidia-ml-py==/ || !/^(pip|setuptools|nvidia-.*|cuda-.*|triton)==/' > constraints.txt

-include make/*.mk
