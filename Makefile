PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: install run test lint test-slurm test-lowest

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

run: $(INSTALLED)
	$(BIN)/schwinger run runs/paper.yaml

test: $(INSTALLED)
	$(BIN)/python -m pytest -q -n 2

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy schwinger

test-slurm: $(INSTALLED)
	bash tests/slurm/with_cluster.sh $(BIN)/python -m pytest -q -m slurm

test-lowest:
	PYTHON=$(PYTHON) bash tests/lowest_versions.sh
