SHELL := bash
.SHELLFLAGS := -o pipefail -c

PYTHON ?= python3
BIN := .venv/bin
CRAWLER := .venv/.installed-crawler
READY := .venv/.installed
COMPILED := .venv/.compiled

# Python compiles what it imports, so compiling everything first only costs time and disk.
INSTALL := $(BIN)/pip install --disable-pip-version-check --no-compile --constraint requirements.txt
PROGRESS := awk '/^Collecting/ { sub(/[^[:alnum:]._-].*/, "", $$2); print "  fetching " $$2; fflush() } \
	/^Installing collected/ { print "  unpacking"; fflush() }'

TEST_PACKAGES := nginx-light chromium chromium-headless-shell redis-server python3.11-doc postgresql-doc-15 \
	debian-reference-zh-cn git cgit php-cli dokuwiki npm
BENCH_PACKAGES := nginx-light python3.11-doc postgresql-doc-15 redis-server wget2 git cgit php-cli \
	php-sqlite3 mediawiki dokuwiki mariadb-server wordpress wordpress-theme-twentytwentythree npm \
	chromium-headless-shell

# The packages are installed uncompiled, so without this each command would compile them again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-packages pytest lint bench requirements lowest

# Crawl a practice web on loopback and show its best pages.
demo: $(CRAWLER)
	@$(BIN)/python -m practice

test:
	@$(MAKE) --no-print-directory --jobs 2 $(COMPILED) test-packages
	@$(MAKE) --no-print-directory --jobs 2 lint pytest

test-packages:
	@scripts/install-packages $(TEST_PACKAGES)

# More workers than cores, since many tests wait for delays, timeouts and the disk.
pytest: $(COMPILED)
	$(BIN)/pytest -n 5 --dist worksteal --durations 15

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	@scripts/install-packages $(BENCH_PACKAGES)
	$(BIN)/python -m benchmarks

# Run after changing the dependencies. It does not need $(READY), which stale pins may break.
requirements: | $(BIN)/pip
	@scripts/pin-requirements

# Run the tests, or those named in TESTS, on the oldest versions that pyproject.toml allows.
lowest: $(READY) test-packages
	@scripts/test-lowest $(TESTS)

$(CRAWLER): pyproject.toml requirements.txt | $(BIN)/pip
	@echo "Installing the crawler and its dependencies into .venv"
	@$(INSTALL) --editable . | $(PROGRESS)
	@touch $@

$(READY): pyproject.toml requirements.txt | $(BIN)/pip
	@echo "Installing the crawler and the development tools into .venv"
	@scripts/uv pip install --quiet --python $(BIN)/python --requirement requirements.txt --editable '.[dev]'
	@touch $(CRAWLER) $@

# Compiles what the tests import once, and not in every worker at once. Errors are left to the real run.
$(COMPILED): $(READY)
	@$(BIN)/pytest --collect-only >/dev/null 2>&1; touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11")'
	@echo "Creating .venv"
	@$(PYTHON) -m venv .venv
