PYTHON ?= python3
# Where there is a wrapper that leaves a command only loopback, the demo and the tests run inside it.
OFFLINE ?= $(wildcard ../shared/loopback-only)
BIN := .venv/bin

.PHONY: install demo test lint weights bench soak

install: .venv/installed

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: install
	$(OFFLINE) $(BIN)/fedclip demo

# The tests of transfer learning skip, with a reason, when these cannot be fetched.
weights: install
	-$(BIN)/python -c "from fedclip.models.tsm import download; download('mobilenetv3_small_100.lamb_in1k')"

test: weights
	$(OFFLINE) $(BIN)/python -m pytest

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench: install
	$(BIN)/python -m pip install --quiet --editable ".[peers]"
	$(OFFLINE) $(BIN)/python -m benchmarks

soak: install
	$(OFFLINE) $(BIN)/python -m tests.soak
