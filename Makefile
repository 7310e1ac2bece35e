# `make demo`, `make test`, `make lint` and `make bench` each install what they need into .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PEER ?= ../shared/peer.py
# The release of torch that the figures in docs/ were measured with. Empty takes the newest that pip finds.
TORCH ?= ==2.13.0

.PHONY: demo test lint bench gallery

demo: $(VENV)/.installed
	$(BIN)/meshgen generate examples/armchair.png -o out/armchair.glb
	$(BIN)/meshgen preview out/armchair.glb

test: $(VENV)/.developing $(if $(shell command -v npm),node_modules/.package-lock.json)
	$(BIN)/pytest

lint: $(VENV)/.developing
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed
	$(BIN)/python benchmarks/speed.py $(if $(wildcard $(PEER)),--peer "$(PEER)")
	$(BIN)/python benchmarks/warm.py compact
	$(BIN)/python benchmarks/warm.py paper

gallery: $(VENV)/.installed
	$(BIN)/python examples/make_gallery.py

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet "torch$(TORCH)" --editable .
	touch $@

$(VENV)/.developing: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

node_modules/.package-lock.json: package-lock.json
	npm ci --silent
