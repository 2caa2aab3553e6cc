# `make demo` needs Python alone. The other targets add R when micromamba, mamba or conda is there.
PYTHON ?= python3
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))

ifeq ($(CONDA),)
READY := .venv/dev-installed
else
READY := .env/installed
endif
BIN := $(CURDIR)/$(dir $(READY))bin
RUN := PATH="$(BIN):$$PATH"

.PHONY: demo test lint clean

demo: .venv/installed
	.venv/bin/krmmpy demo

test: $(READY)
ifeq ($(CONDA),)
	$(RUN) pytest -n auto -rs
	@echo "No micromamba, mamba or conda was found, so the tests listed above as skipped did not run."
else
	$(RUN) KRMMPY_REQUIRE_R=1 RETICULATE_PYTHON="$(BIN)/python" pytest -n auto -rs
endif

lint: $(READY)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

clean:
	rm -rf .venv .env krmmpy-demo

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --editable .
	touch $@

.venv/dev-installed: .venv/installed
	.venv/bin/python -m pip install --quiet --editable ".[dev,dask,pymc]"
	touch $@

.env/installed: environment.yml pyproject.toml
	rm -rf .env
	"$(CONDA)" env create --quiet --yes --prefix "$(CURDIR)/.env" --file environment.yml
	touch $@
