# Each target sets up what it needs in .venv. Pass options as in: make run ARGS=--download
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --compile --constraint constraints.txt --editable

.PHONY: run test quick lint bench

run: .venv/.run
	$(BIN)/tfregress run $(ARGS)

# Many tests start a process, and each would compile the package if Python writes no bytecode.
test: .venv/.dev
	$(BIN)/python -m compileall -q tfregress experiments
	$(BIN)/python -m pytest --numprocesses 2 $(ARGS)

quick: .venv/.dev
	$(BIN)/python -m pytest --numprocesses 2 -m "not slow" $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[$*]'
	touch $@
