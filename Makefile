PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALL := $(BIN)/python -m pip install --disable-pip-version-check --quiet -c constraints.txt

.PHONY: quickstart install test lint

quickstart: .venv/quickstart.stamp
	@$(BIN)/python examples/quickstart.py

install: .venv/install.stamp

test: install
	$(BIN)/python -m pytest -n 2

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/pyvenv.cfg:
	@$(PYTHON) -c "import sys; sys.version_info >= (3, 11) or sys.exit('t2t-lite needs Python 3.11 or later. Name one, as in: make PYTHON=python3.11')"
	$(PYTHON) -m venv .venv

.venv/quickstart.stamp: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	@echo "Installing into .venv. TensorFlow is large, so this takes a minute or two."
	$(INSTALL) -e ".[cmudict]"
	@touch $@

.venv/install.stamp: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(INSTALL) -e ".[cmudict,dev,hub]"
	@touch $@ .venv/quickstart.stamp
