# Each target installs what it needs into $(VENV). `make test ARGS='-k journal'` passes arguments to pytest.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CLUSTER := tests/cluster/cluster

.PHONY: demo test lint dev dashboards constraints

demo: $(VENV)/.installed-trainer
	rm -rf runs/demo
	$(BIN)/rlsweep run examples/cartpole.yaml --out runs/demo

test: dev
	@if $(CLUSTER) check 2>/dev/null; then $(CLUSTER) tools; fi
	$(BIN)/pytest $(ARGS)

lint: dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

dev: $(VENV)/.installed-dev

dashboards: dev
	$(BIN)/python charts/dashboards.py

# Pins what $(VENV) holds now. torch loses its `+cpu`, so that the pin also matches the CUDA build.
constraints:
	{ echo '# The versions that the images and the tests use. Written by `make constraints`.'; \
	  $(BIN)/pip list --format=freeze --exclude-editable --exclude pip | sed 's/+.*//'; } >constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
	  || { echo '$(PYTHON) is not Python 3.11 or later. Name one: make $(MAKECMDGOALS) PYTHON=python3.12' >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@
