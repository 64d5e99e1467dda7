VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test test-long lint docs benchmark study

run: $(VENV)/.running
	$(BIN)/optmdp run --out results

test: $(VENV)/.developing
	$(BIN)/pytest -q -n 2 --dist worksteal -m "not long"

test-long: $(VENV)/.developing
	$(BIN)/pytest -q -n 2 -m long

lint: $(VENV)/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.developing
	$(BIN)/mkdocs build --strict

benchmark: $(VENV)/.developing
	$(BIN)/python -m tests.benchmarks

study: $(VENV)/.developing
	$(BIN)/python docs/studies/study.py results/studies $(if $(DATA),--data $(DATA))
	$(BIN)/python docs/studies/summarise.py results/studies

$(BIN)/python:
	python3 -m venv $(VENV)

$(VENV)/.running: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.developing: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.running
