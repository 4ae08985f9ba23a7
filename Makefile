PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet
COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --custom-compile-command "make requirements"

.PHONY: serve test checked-kernels lint openapi benchmark requirements

serve: .venv/installed
	$(BIN)/regfit serve $(ARGS)

test: checked-kernels
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(ARGS)

# Compiled once here, or each of pytest's processes would do it.
checked-kernels: .venv/installed-dev
	$(BIN)/python -c 'import tests.conftest, service.work.warm as warm; warm.warm_up()'

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

openapi: .venv/installed
	$(BIN)/python -m service.api > .venv/openapi.json
	mv .venv/openapi.json openapi.json

benchmark: .venv/installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

# Run it after changing the dependencies in pyproject.toml. ARGS=--upgrade also moves the pins.
requirements: .venv/installed-dev
	$(COMPILE) $(ARGS) pyproject.toml --output-file requirements.txt
	$(COMPILE) $(ARGS) pyproject.toml --all-extras --constraints requirements.txt --output-file requirements-scale-out.txt
	$(COMPILE) $(ARGS) --group dev --constraints requirements-scale-out.txt --output-file requirements-dev.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("regfit needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: requirements.txt pyproject.toml | $(BIN)/python
	$(PIP) --requirement requirements.txt
	$(PIP) --no-deps --editable .
	touch $@

.venv/installed-dev: requirements-dev.txt requirements-scale-out.txt .venv/installed
	$(PIP) --requirement requirements-scale-out.txt --requirement requirements-dev.txt
	touch $@
