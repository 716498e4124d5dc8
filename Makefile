PYTHON ?= python3
BIN := .venv/bin
# Root's capabilities hide what users meet when they read a set.
AS_A_USER := $(if $(filter 0,$(shell id -u)),setpriv --bounding-set=-all)

.PHONY: demo ui test test-full-size lint benchmark constraints

demo: .venv/installed
	@PATH="$(CURDIR)/$(BIN):$$PATH" vg-assets demo
	@echo "Or, from this checkout: make ui"

ui: .venv/installed
	$(BIN)/vg-assets ui --config demo/vg_assets.yaml

test: lint
	$(BIN)/pytest -n 2 --dist worksteal --ignore vg_assets_tests/training
	$(AS_A_USER) $(BIN)/pytest -n 2 --dist worksteal vg_assets_tests/training

# Writes 6 GB of seeded checkpoints, to $VG_ASSETS_SEEDED if it is set.
test-full-size: .venv/installed-dev
	$(BIN)/pytest -m full_size

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: .venv/installed-dev
	$(BIN)/python -m benchmarks

# Moves constraints.txt to the newest versions that pyproject.toml allows. Run `make test` before you commit it.
constraints:
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet -e '.[dev]'
	{ echo "# The versions that the tests pass with. Written by make constraints."; $(BIN)/pip freeze --exclude-editable; } > constraints.txt

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	@touch $@ .venv/installed
