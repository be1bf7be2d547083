PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

export ORT_DISABLE_TELEMETRY := 1

.PHONY: serve test lint typecheck check-install

serve: $(VENV)/.has-base build/decoder/model.json  ## Serve every op and the example decoder; pass more in ARGS
	$(BIN)/lodserve serve build/decoder $(ARGS)

build/decoder/model.json: examples/attention_decoder.py | $(VENV)/.has-base
	LODSERVE_BACKEND=numpy $(BIN)/python $< build >/dev/null

test: $(VENV)/.has-test  ## Run the tests; pass pytest's options in ARGS
	$(BIN)/python -m pytest --numprocesses auto --dist loadfile $(ARGS)

lint: $(VENV)/.has-lint typecheck  ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports

# mypy takes a package's name from its folder, so it reads the source through links in one so named.
typecheck: $(VENV)/.has-lint
	@mkdir -p $(VENV)/typecheck/lodserve
	@ln -sfn $(addprefix $(CURDIR)/,$(wildcard *.py) ops models exporters service) $(VENV)/typecheck/lodserve/
	cd $(VENV)/typecheck && $(abspath $(BIN))/mypy --config-file $(CURDIR)/pyproject.toml lodserve

check-install: $(VENV)/.has-lint  ## Serve an op from a built wheel and from a git install
	$(BIN)/python tests/check_install.py

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "lodserve needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-base: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	@touch $@

$(VENV)/.has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable '.[$*]'
	@touch $@
