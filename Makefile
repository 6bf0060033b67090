# Each target does its own set-up. All it takes is Python 3.11 or later; name one with PYTHON=….
PYTHON ?= $(shell for python in python3 python3.11 python3.12 python3.13 python3.14; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin
PINS := pyproject.toml constraints.txt

# macOS does not look for Homebrew's Pango by itself, and drops this variable if it is merely exported.
ifeq ($(shell uname),Darwin)
RUN := DYLD_FALLBACK_LIBRARY_PATH="$$(brew --prefix)/lib:/usr/lib"
endif

.PHONY: help demo test lint acceptance bench constraints clean libraries test-programs
.NOTPARALLEL:

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' Makefile

demo: libraries .venv/installed ## Audit the demo's models and seal their dossiers, in ./vigil-demo; ARGS=--serve opens the portal
	$(RUN) $(BIN)/vigil demo $(ARGS)

test: libraries test-programs .venv/installed-dev ## Run the tests; ARGS="…" goes to pytest
	$(RUN) $(BIN)/pytest --numprocesses 2 --dist loadgroup $(ARGS)

lint: .venv/installed-dev ## Check style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

acceptance: libraries test-programs .venv/installed-dev ## Run the slow checks, with real models and fresh installs
	$(RUN) $(BIN)/pytest -m acceptance $(ARGS)

bench: libraries .venv/installed-dev ## Run each benchmark
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[bench]'
	@for script in $(filter-out benchmarks/_%,$(wildcard benchmarks/*.py)); do \
		echo "$$script"; PYTHONPATH=. $(RUN) $(BIN)/python "$$script" || exit; done

constraints: | $(BIN)/pip ## Pin what pyproject.toml asks for; ARGS=--upgrade also moves the existing pins
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--quiet --no-header --no-annotate --output-file constraints.txt $(ARGS)

clean: ## Remove the environment, the test programs, the caches and the demo's output
	rm -rf .venv .tools dist vigil-demo .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache
	find . -name __pycache__ -type d -prune -exec rm -rf {} +

libraries test-programs: | $(BIN)/pip
	@$(RUN) $(BIN)/python scripts/install.py $@

.venv/installed: $(PINS) | $(BIN)/pip
	@$(BIN)/python scripts/install.py project
	@touch $@

.venv/installed-dev: $(PINS) | $(BIN)/pip
	@$(BIN)/python scripts/install.py project --dev
	@touch .venv/installed $@

$(BIN)/pip:
	@$(or $(PYTHON),false) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "vigil needs Python 3.11 or later. Install it, or name yours: make $(MAKECMDGOALS) PYTHON=/path/to/python"; \
		exit 1; } >&2
	@$(PYTHON) scripts/install.py environment
