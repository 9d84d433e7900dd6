PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test bench bytecode

run: $(VENV)/.runtime
	$(BIN)/tiler solve expandv --soc Ascend910B2 --shape 8,1 --dtype float16 --attr out_shape=8,4096

test: bytecode
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n auto

# ANSWERS names a folder of the vendor's recorded answers, to compare with those too.
# TIMINGS names runs.csv, beside the other device timings, to hold the cost model to them.
# BEFORE names a checkout of 0.1.0, to hold compiled searches to their speed-up over its solve.
bench: bytecode
	$(BIN)/python -m benchmarks $(if $(ANSWERS),--answers '$(ANSWERS)') \
		$(if $(TIMINGS),--timings '$(TIMINGS)') $(if $(BEFORE),--before '$(BEFORE)')

# An installed package has it. Without it, each process that a test or a benchmark starts is slow.
bytecode: $(VENV)/.development
	$(BIN)/python -m compileall -q api benchmarks cost_models tiler

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.development: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
