# Every target sets up what it needs, in .venv.
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
CUDA := $(shell nvidia-smi -L 2>/dev/null | grep -q '^GPU' && echo ,cuda)
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: run sweep test test-gpu lint bench bench-gpu

run: $(VENV)/installed-plain
	$(BIN)/python -m bt_jax.main --config=configs/cnn_xgb.py $(ARGS)

sweep: $(VENV)/installed-sweep
	$(BIN)/python -m bt_jax.main sweep --config=configs/sweep.py $(ARGS)

test: $(VENV)/installed-dev
	$(BIN)/python -m pytest --numprocesses=2 --dist=loadfile $(ARGS)

test-gpu: $(VENV)/installed-dev
	$(BIN)/python -m pytest -m gpu tests/test_gpu.py tests/texture $(ARGS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

bench-gpu: $(VENV)/installed-bench
	$(BIN)/python -m benchmarks gpu $(ARGS)

$(BIN)/python:
	@command -v $(PYTHON) >/dev/null || { echo "Install $(PYTHON), or: make PYTHON=..." >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed-plain: TARGET := .$(if $(CUDA),[cuda])
$(VENV)/installed-sweep: TARGET := .[sweep$(CUDA)]
$(VENV)/installed-dev: TARGET := .[dev,all$(CUDA)]
$(VENV)/installed-bench: TARGET := .[bench$(CUDA)]
$(VENV)/installed-%: pyproject.toml setup.py constraints.txt | $(BIN)/python
	$(INSTALL) '$(TARGET)'
	@touch $@
