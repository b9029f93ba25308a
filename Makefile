PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin
# A Bento deploys only with every package pinned.
REQUIREMENTS := $(UV) export --frozen --no-dev --extra postgres --no-emit-project --no-hashes \
	--no-annotate --no-header
export BENTOML_DO_NOT_TRACK := True
# The tests start many processes, each of which would compile every library again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo test lint format bench

setup: .venv/.installed

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet 'uv>=0.9,<1'

.venv/.installed: pyproject.toml uv.lock .python-version | $(UV)
	$(UV) sync --quiet --frozen --all-extras
	touch $@

demo: setup
	$(BIN)/ifac demo

# Idle threads of OpenMP and BLAS would spin on the cores that the other tests need.
test: setup
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(UV) lock --check --quiet
	$(REQUIREMENTS) | diff - service/ifac_service/bento/requirements.txt

format: setup
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(REQUIREMENTS) > service/ifac_service/bento/requirements.txt

bench: setup
	UV=$(abspath $(UV)) $(BIN)/python -m loadtests.bench $(ONLY)
