PYTHON ?= python3
BIN := .venv/bin

# The tests that start no server and train nothing.
QUICK := tests/stages tests/checks tests/calibration tests/station/test_handshake.py tests/station/test_settings.py tests/test_queries.py \
	$(addprefix tests/evaluation/test_,datasets.py metrics.py rates.py) \
	$(addprefix tests/recipes/test_,descriptions.py recipe.py store.py) \
	$(addprefix tests/test_,common.py images.py imports.py inspector.py tiff.py)

.PHONY: demo cell test check lint all-tests

demo: .venv/installed
	$(BIN)/flawscope demo demo

cell: .venv/installed
	$(BIN)/flawscope cell cell

test: .venv/installed
	$(MAKE) --jobs 2 lint all-tests

all-tests: .venv/peers-installed
	$(BIN)/python -m compileall -q flawscope export client/flawscope_*/  # The tests start Python hundreds of times.
	@command -v chromium || command -v chromium-browser || command -v google-chrome || $(BIN)/playwright install chromium
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

check: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(QUICK)

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy flawscope export client/flawscope_client client/flawscope_station benchmarks
	for backend in model_repository/*/1/model.py; do $(BIN)/mypy $$backend || exit 1; done

.venv/installed: pyproject.toml client/pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(None if (3, 11) <= sys.version_info < (3, 13) else "Triton needs Python 3.11 or 3.12. Run: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --upgrade pip
	$(BIN)/python -m pip install --editable '.[serve,diffusion,segment-anything,dev]' --editable 'client[station]'
	$(BIN)/python -m pip install --no-deps groundingdino-py==0.4.0
	touch $@

# Other makers' programs that the tests talk to. A test whose peer is missing is skipped; .ci/run installs them all.
.venv/peers-installed: .venv/installed tests/peers/package.json
	$(BIN)/python -m pip install --editable 'client[pylon]'
	if command -v npm; then npm install --prefix tests/peers --no-package-lock --no-audit --no-fund; fi
	if command -v micromamba; then micromamba create --quiet --yes --prefix "$$PWD/.venv/peers" -c conda-forge mediamtx; fi
	touch $@
