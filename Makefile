PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench gpu-check

demo: .venv/.core
	$(BIN)/fewatoms demo --force

test: .venv/.dev
	$(BIN)/pytest -q -n 2

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(DATA)

# It installs nothing, so it runs in your own environment, which has a CUDA build of PyTorch.
gpu-check:
	$(PYTHON) -m benchmarks.gpu gpu-check.md

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[dev]"
	touch $@

.venv/.bench: .venv/.dev
	$(BIN)/pip install -q -e ".[bench]"
	touch $@
