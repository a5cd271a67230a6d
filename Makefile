PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-slow test-faults test-containers test-postgres lint lock

demo: $(VENV)/.plain
	$(BIN)/wardround demo --out runs/demo-$$(date +%Y%m%d-%H%M%S)

test: $(VENV)/.dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

test-slow: $(VENV)/.dev
	$(BIN)/pytest -m slow

test-faults: $(VENV)/.dev
	$(BIN)/pytest -m faults -n 2

test-containers: $(VENV)/.dev
	$(BIN)/pytest -m containers

test-postgres: $(VENV)/.dev
	$(BIN)/pytest -m postgres

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The image's dependencies, with their hashes. Flower brings uv.
lock: $(VENV)/.plain
	$(BIN)/uv pip compile pyproject.toml deploy/build-requirements.in --quiet --generate-hashes --no-header --no-annotate \
	  --extra postgresql --python-version 3.11 --python-platform linux --output-file deploy/requirements.lock

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.plain: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[dev]"
	touch $@ $(VENV)/.plain
