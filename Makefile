PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# A MovieLens 100K folder or zip. Without one, the official archive is downloaded.
DATA ?= $(if $(BANDITMETA_DATA),$(BANDITMETA_DATA)/ml-100k)

.PHONY: demo test test-without-jit test-bounds floors lint experiments benchmarks mutants

demo: $(VENV)/.base
	$(BIN)/banditmeta compare --jobs -1
	@$(BIN)/banditmeta compare --jobs -1 --env movielens $(if $(DATA),--data "$(DATA)") \
		|| echo "MovieLens was not run. With its folder or zip at hand: make demo DATA=path"

test: $(VENV)/.dev
	$(BIN)/pytest -n auto --maxprocesses 4

# The numerical tests, with the compiled loops run as plain Python. Those that fit large logs would take hours.
WITHOUT_JIT = tests/test_kernels.py tests/items/test_factorisation.py tests/implicit/test_model.py \
	$(addprefix tests/policies/test_,policies.py random_effects.py rich_beliefs.py saving.py) \
	$(addprefix tests/likelihoods/test_,families.py scales_and_sums.py)
test-without-jit: $(VENV)/.dev
	NUMBA_DISABLE_JIT=1 $(BIN)/pytest -n auto --maxprocesses 4 $(or $(ARGS),$(WITHOUT_JIT))

# The numerical tests, compiled with every index checked.
NUMERICAL = $(addprefix tests/,test_kernels.py baselines implicit items learners likelihoods mixed_model policies)
test-bounds: $(VENV)/.dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -n auto --maxprocesses 4 $(or $(ARGS),$(NUMERICAL))

# The tests, with each dependency at the oldest version that pyproject.toml allows.
floors: $(VENV)/.dev
	$(BIN)/uv venv --quiet --clear --seed --python $(BIN)/python $(VENV)-floors
	$(BIN)/uv pip compile --quiet --python $(BIN)/python --resolution lowest-direct --no-deps pyproject.toml \
		--output-file $(VENV)-floors/floors.txt
	$(BIN)/uv pip install --quiet --python $(VENV)-floors --constraints $(VENV)-floors/floors.txt -e ".[dev]"
	$(VENV)-floors/bin/pytest -n auto --maxprocesses 4 $(ARGS)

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
