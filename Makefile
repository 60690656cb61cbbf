PYTHON ?= python3
BIN := .venv/bin

# The tests that start no server and train nothing.
QUICK := tests/stages tests/checks tests/calibration $(addprefix tests/evaluation/test_,datasets.py metrics.py rates.py) \
	$(addprefix tests/recipes/test_,descriptions.py recipe.py store.py) \
	$(addprefix tests/test_,common.py images.py imports.py inspector.py tiff.py)

.PHONY: demo test check lint all-tests

demo: .venv/installed
	$(BIN)/flawscope demo demo

test: .venv/installed
	$(MAKE) --jobs 2 lint all-tests

all-tests: .venv/installed
	$(BIN)/python -m compileall -q flawscope export client/flawscope_client  # The tests start Python hundreds of times.
	@command -v chromium || command -v chromium-browser || command -v google-chrome || $(BIN)/playwright install chromium
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

check: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(QUICK)

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy flawscope export client/flawscope_client benchmarks
	for backend in model_repository/*/1/model.py; do $(BIN)/mypy $$backend || exit 1; done

.venv/installed: pyproject.toml client/pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(None if (3, 11) <= sys.version_info < (3, 13) else "Triton needs Python 3.11 or 3.12. Run: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --upgrade pip
	$(BIN)/python -m pip install --editable '.[serve,diffusion,segment-anything,dev]' --editable client
	$(BIN)/python -m pip install --no-deps groundingdino-py==0.4.0
	touch $@
