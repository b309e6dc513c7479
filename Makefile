BIN := .venv/bin
PYTEST := $(BIN)/pytest --dist worksteal -rfEs
# One more than there are cores, since the slow tests spend part of their time waiting.
SLOW_WORKERS = $(shell $(BIN)/python -c 'import os; print(min(os.cpu_count() + 1, 8))')

.PHONY: run test quick-tests test-all lint tools bench lock

run: .venv/.run
	@exec $(BIN)/threadhand run

# Side by side, since mypy uses one core and many of the tests wait on sockets and on git.
test: .venv/.dev
	@$(MAKE) --no-print-directory -j 2 lint quick-tests

quick-tests: .venv/.dev
	$(PYTEST) -n 3 -m "not slow" $(ARGS)

test-all: test tools
	$(PYTEST) -n $(SLOW_WORKERS) -m slow $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

tools:
	@scripts/install-tools

bench: .venv/.dev tools
	$(BIN)/python -m bench $(ARGS)

lock: .venv/.run
	$(BIN)/uv pip compile pyproject.toml --all-extras --group dev --universal --system-certs \
		--python-version 3.11 --generate-hashes --no-header --no-annotate --quiet \
		--output-file requirements.lock $(ARGS)

.venv/.run: pyproject.toml requirements.lock
	@scripts/install-venv .venv --constraints requirements.lock --editable .
	@touch $@

.venv/.dev: pyproject.toml requirements.lock
	@scripts/install-venv .venv --requirements requirements.lock --editable .
	@touch $@ .venv/.run
