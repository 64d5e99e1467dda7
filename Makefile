VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test lint docs benchmark

run: $(VENV)/.installed
	$(BIN)/optmdp run --out results

test: $(VENV)/.installed
	$(BIN)/pytest -q -n 2

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed
	$(BIN)/mkdocs build --strict --config-file docs/mkdocs.yml

benchmark: $(VENV)/.installed
	$(BIN)/python -m tests.benchmarks

$(VENV)/.installed: setup.cfg
	python3 -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
