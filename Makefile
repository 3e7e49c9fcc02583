# Each target makes its own environment from nothing but Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

.PHONY: demo lab quick test

demo: $(VENV)/has-ci
	@NOTEBOOK_AGENT_OFFLINE=1 $(BIN)/python scripts/demo.py

lab: $(VENV)/has-lab,eval
	$(BIN)/jupyter lab notebooks/quickstart.ipynb

quick: $(VENV)/has-dev
	ruff check . && ruff format --check --quiet .
	notebook-agent test --strict
	pytest --quiet --numprocesses 2 tests/safety tests/released tests/test_surface.py

test: $(VENV)/has-dev
	bash scripts/check.sh

$(VENV)/has-%: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv --clear $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[$*]"
	touch $@
