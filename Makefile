PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Most of an installed package is never imported, so Python compiles what is, and must be free to keep that.
INSTALL := -m pip install --quiet --disable-pip-version-check --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo python-tools test lint bench study

demo: $(VENV)/.installed
	$(BIN)/spanbench demo

python-tools: $(VENV)/.dev-installed .venv-agents/.installed .venv-agents-old/.installed .venv-service/.installed

test: python-tools tests/node/node_modules
	$(BIN)/pytest -n auto --dist worksteal -m "not thorough"
	$(BIN)/pytest -n auto --dist worksteal -m thorough

lint: $(VENV)/.dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# docs/study-services.md says what the second study needs.
study: $(VENV)/.installed
	PATH="$(abspath $(BIN)):$$PATH" scenarios/studies/mcp_servers/run.sh study
	$(BIN)/python scenarios/studies/services/study.py study/services

# `make bench HUGE=--huge` adds ten million spans.
bench: $(VENV)/.dev-installed .venv-bench/.installed tests/benchmarks/node_modules
	.venv-bench/bin/python tests/benchmarks/bench_exporter.py
	$(BIN)/python tests/benchmarks/bench_replay.py $(HUGE)
	$(BIN)/python tests/benchmarks/bench_startup.py
	$(BIN)/python tests/benchmarks/bench_import.py
	$(BIN)/python tests/benchmarks/bench_serve.py
	$(BIN)/python tests/benchmarks/bench_history.py
	$(BIN)/python tests/benchmarks/bench_capture.py
	$(BIN)/python tests/benchmarks/bench_gateway.py
	$(BIN)/python tests/benchmarks/bench_plan.py
	$(BIN)/python tests/benchmarks/bench_curl.py

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python $(INSTALL) -c constraints.txt -e .
	touch $@

$(VENV)/.dev-installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python $(INSTALL) -c constraints.txt -e '.[dev]'
	touch $(VENV)/.installed $@

# Real agents and the example service run in environments that have never heard of spanbench.
.venv-agents/.installed: tests/agents/requirements.txt
.venv-agents-old/.installed: tests/agents/requirements-old.txt
.venv-service/.installed: tests/service/requirements.txt
.venv-agents/.installed .venv-agents-old/.installed .venv-service/.installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(INSTALL) -r $^
	touch $@

# The exporter's peer pins its own version of the SDK.
.venv-bench/.installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(INSTALL) -e . opentelemetry-exporter-otlp-json-file
	touch $@

# Without npm, the tests that need Node skip and say so.
%/node_modules: %/package.json
	if command -v npm >/dev/null; then \
		cd $* && npm install --no-package-lock --no-audit --no-fund --silent && touch node_modules; \
	fi
