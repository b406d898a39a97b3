PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python

.PHONY: run test simulate lint install bench requirements

run: install  ## Serve the dashboard on this machine. ARGS go to Streamlit.
	$(BIN)/fairrec app $(ARGS)

test: .venv/dev  ## Run the tests. ARGS go to pytest.
	$(BIN)/pytest -n auto --dist loadgroup $(ARGS)

simulate: .venv/dev  ## Run the simulations of error rates at full size, and print each rate.
	FAIRREC_TEST_RUNS=200 $(BIN)/pytest -n auto -rP tests/error_rates tests/audit/test_verdicts.py $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/dev .venv-peers/installed  ## DATA is the folder of real sets; ONLY picks sections.
	$(BIN)/python -m benchmarks "$(DATA)" $(ONLY)

requirements: $(BIN)/uv  ## Pin pyproject.toml's dependencies afresh.
	$(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --upgrade \
		--no-annotate --custom-compile-command "make requirements" --output-file requirements.txt

install: .venv/installed

# uv installs the same pinned packages as pip, in a fraction of the time.
$(BIN)/uv:
	$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11) and 'fairrec needs Python 3.11 or later')"
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

.venv/installed: requirements.txt pyproject.toml | $(BIN)/uv
	$(INSTALL) -r requirements.txt -e .
	touch $@

.venv/dev: .venv/installed
	$(INSTALL) -c requirements.txt -e ".[dev]"
	touch $@

.venv-peers/installed: benchmarks/peers.txt | $(BIN)/uv
	$(PYTHON) -m venv .venv-peers
	$(BIN)/uv pip install --quiet --python .venv-peers/bin/python -r $<
	touch $@
