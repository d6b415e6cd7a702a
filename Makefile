# The build of torch to install. README.md says how to pick one.
TORCH ?= torch==2.13.0
# The first of these that is of a supported version is used.
PYTHON ?= python3 python3.13 python3.12 python3.11
VENV ?= .venv
BIN := $(VENV)/bin
SUPPORTED := import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))

.PHONY: install demo test test-oldest lint

install: $(VENV)/installed

demo: $(VENV)/installed
	$(BIN)/recsys demo

# Three processes keep two cores busy, since many tests wait for a server or a lock.
test: $(VENV)/installed-dev
	sh tests/install_postgres.sh
	$(BIN)/pytest -q -n 3 --dist worksteal

# The same tests, with each dependency at the lower bound that pyproject.toml gives it.
test-oldest:
	mkdir -p build
	sed -nE 's/^    "([a-z0-9-]+)(\[.*\])?>=([0-9.]+)",.*/\1==\3/p' pyproject.toml > build/oldest.txt
	PIP_CONSTRAINT=$(CURDIR)/build/oldest.txt $(MAKE) test VENV=build/oldest TORCH=torch

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# An environment that lacks pip, or is of an unsupported Python, is made anew.
# Debian 12's pip cannot use torch's own index. torch comes first, so that nothing else picks its build.
$(VENV)/installed: pyproject.toml
	@test -x $(BIN)/pip && $(BIN)/python -c "$(SUPPORTED)" && exit; \
	for python in $(PYTHON); do \
		$$python -c "$(SUPPORTED)" 2>/dev/null && exec $$python -m venv --clear $(VENV); \
	done; \
	echo "recsys needs Python 3.11 to 3.13, and found none as: $(PYTHON)." >&2; \
	echo "Install one, or name it: make PYTHON=/path/to/python3.13" >&2; exit 1
	$(BIN)/pip install --quiet "pip>=24"
	$(BIN)/pip install --quiet $(foreach word,$(TORCH),"$(word)")
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
