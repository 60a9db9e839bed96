PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# A MovieLens 100K folder or zip. Without one, the official archive is downloaded.
DATA ?= $(if $(BANDITMETA_DATA),$(BANDITMETA_DATA)/ml-100k)

.PHONY: demo test lint experiments benchmarks mutants

demo: $(VENV)/.base
	$(BIN)/banditmeta compare --jobs -1
	@$(BIN)/banditmeta compare --jobs -1 --env movielens $(if $(DATA),--data "$(DATA)") \
		|| echo "MovieLens was not run. With its folder or zip at hand: make demo DATA=path"

test: $(VENV)/.dev
	$(BIN)/pytest -n auto --maxprocesses 4

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

experiments: $(VENV)/.base
	$(BIN)/python -m experiments $(if $(DATA),--data "$(DATA)") \
		$(if $(BANDITMETA_DATA),--tables "$(BANDITMETA_DATA)") $(ARGS)

benchmarks: $(VENV)/.benchmarks
	$(BIN)/python -m benchmarks $(ARGS)

mutants: $(VENV)/.mutants
	$(BIN)/python tests/mutants.py $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -e .
	@touch $@

$(VENV)/.dev $(VENV)/.benchmarks $(VENV)/.mutants: $(VENV)/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -e ".[$*]"
	@touch $@ $(VENV)/.base
