PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# PyTorch's build, as uv's --torch-backend names it. `cpu` avoids the 5 GB of CUDA in the default build for Linux.
TORCH_BACKEND ?=
# The sample stories have 46, 118 and 254 words.
SAMPLE_OPTIONS := --expected-length 150
SCREENSHOT = chromium --headless --hide-scrollbars $$(test "$$(id -u)" = 0 && echo --no-sandbox)

.PHONY: demo test test-endpoint test-installs lint screenshots browser firefox

demo: .venv/core
	$(BIN)/tat score essay_tat/samples $(SAMPLE_OPTIONS)

test: .venv/dev browser firefox
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# These two install packages, so they need the network. The first is a subset of the second: it runs a checkpoint
# on the versions that Inference Endpoints pins, and on the oldest supported transformers.
test-endpoint: .venv/dev
	$(BIN)/python -m pytest -m installs -k endpoint_versions tests/hub/test_push.py

test-installs: .venv/dev browser
	$(BIN)/python -m pytest -m installs

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Redraw the report pictures in docs/images. Chromium refuses to start as root with its sandbox.
screenshots: .venv/core
	$(BIN)/tat feedback essay_tat/samples/grandpas-lake.txt $(SAMPLE_OPTIONS) --output runs/report.html
	$(BIN)/tat feedback essay_tat/samples $(SAMPLE_OPTIONS) --output runs/class.html
	$(SCREENSHOT) --window-size=1100,825 --screenshot=docs/images/report.png runs/report.html
	$(SCREENSHOT) --window-size=1100,1230 --screenshot=docs/images/class.png runs/class.html

# The Chromium on PATH, or else Debian's, or else Playwright's own.
browser: .venv/dev
	@test -n "$$CHROMIUM" || command -v chromium >/dev/null \
	|| { test "$$(id -u)" = 0 && grep -qsx ID=debian /etc/os-release && apt-get update -qq && apt-get install -y -qq chromium; } \
	|| $(BIN)/playwright install chromium

# Debian's Firefox, if it can be installed. Without a Firefox, its tests are skipped.
firefox:
	@test -n "$$FIREFOX" || command -v firefox-esr >/dev/null || command -v firefox >/dev/null \
	|| { test "$$(id -u)" = 0 && grep -qsx ID=debian /etc/os-release && apt-get update -qq && apt-get install -y -qq --no-install-recommends firefox-esr; } \
	|| echo "Firefox is not installed, so its tests will be skipped."

.venv/core: setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
ifeq ($(TORCH_BACKEND),)
	$(INSTALL) torch
else
	$(INSTALL) uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --torch-backend $(TORCH_BACKEND) torch
endif
	$(INSTALL) --editable .
	touch $@

.venv/dev: .venv/core
	$(INSTALL) --editable ".[dev]"
	touch $@
