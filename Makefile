PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint

demo: $(VENV)/.installed-plot
	$(BIN)/kerneltest indep sample_data/ring.csv --x x --y y
	$(BIN)/kerneltest drift sample_data/orders_reference.csv sample_data/orders_today.csv --html demo.html

test: $(VENV)/.installed-test
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra.
$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable ".[$*]"
	touch $@
