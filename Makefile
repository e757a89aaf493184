PYTHON ?= python3
BIN := .venv/bin
UV := $(or $(shell command -v uv),.tools/bin/uv)

# The tests start many processes, and compiling the imports again is most of each one's start.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install github-api test test-slow test-services test-live lint format docs demo

install: $(UV)
	$(UV) sync --locked --quiet
	$(if $(filter-out install,$(MAKECMDGOALS)),,@echo "Installed $(CURDIR)/$(BIN)/mergebot")

# GitHub's description of its API, to which the tests hold every request. Without npm they skip that.
github-api: install
	$(BIN)/python -m tests.github.description

test: lint github-api
	$(BIN)/pytest --numprocesses auto -m "not slow"

test-slow: github-api
	$(BIN)/pytest --numprocesses auto -m slow

# The stories that run on Celery too. For all of them: make test-services STORIES=tests/scenarios
STORIES ?= $(patsubst %,tests/scenarios/test_%.py,authorisation faults housekeeping landing train upgrade)

# Needs the services that .ci/run installs. The tests start their own, and a skip counts as a failure.
test-services: github-api
	MERGEBOT_TEST_RUNTIME=celery $(BIN)/python -m pytest -p tests.services --numprocesses auto \
		tests/act tests/docs/test_tutorial.py tests/processes tests/setup/test_installed.py tests/store $(STORIES) \
		tests/steps/test_registry.py tests/verify/test_corpus*.py tests/web/test_browser*.py tests/web/test_pages.py

# Against the repository that docs/how-to/sandbox.md's variables name, or else a sandbox. Long tracebacks would print tokens.
test-live: install
	$(BIN)/pytest --tb=short --timeout 900 tests/live

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

docs: install
	$(BIN)/python -m docs.generate

demo: install
	$(BIN)/mergebot demo $(if $(KEEP_OPEN),--keep-open)

# A Python may come with only one of pip and venv; either will do.
.tools/bin/uv:
	$(PYTHON) -m pip install --quiet --target .tools uv || { $(PYTHON) -m venv .tools && .tools/bin/pip install --quiet uv; }
