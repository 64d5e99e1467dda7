VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test lint docs benchmark study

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
	$(BIN)/mkdocs build --strict

benchmark: $(VENV)/.installed
	$(BIN)/python -m tests.benchmarks

study: $(VENV)/.installed
	for file in docs/studies/*.toml; do $(BIN)/optmdp run $$file --jobs 2 || exit; done
	$(BIN)/python docs/studies/summarise.py results

$(VENV)/.installed: setup.cfg
	python3 -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
