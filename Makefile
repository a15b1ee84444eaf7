# Every target sets up .venv first, from the versions pinned in constraints.txt.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: run test browser latex lint test-slow test-gpu test-gpu-simulated bench peers

run: $(INSTALLED)
	$(BIN)/rlexp algo=sac env=Pendulum
	@printf '\nTo put rlexp on your PATH in this shell:  source .venv/bin/activate\n'

test: lint browser latex
	$(BIN)/pytest -n 2 --dist worksteal

# $(call provide,TEST,DEBIAN PACKAGES,ADVICE) installs the packages if the test fails and it may.
define provide
@if { $(1); } >/dev/null; then :; \
elif [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; then \
	apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $(2); \
else echo "$(3)"; fi
endef

# The report's page is tested in a real browser, and its LaTeX is compiled. Without the programs those tests are skipped.
browser:
	$(call provide,command -v chromium || command -v chromium-browser || command -v google-chrome,chromium,To test the report's page too: put chromium or google-chrome on your PATH.)

latex:
	$(call provide,command -v pdflatex && command -v pdftotext,texlive-latex-base poppler-utils,To test the report's LaTeX and PDFs too: put pdflatex and pdftotext on your PATH.)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-slow: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal -m slow -rP

test-gpu: $(INSTALLED)
	$(BIN)/pytest tests/gpu -m '' --real-gpu

# The same tests on a simulated device. Those that lack the mark gpu are quick, and also part of make test.
test-gpu-simulated: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest tests/gpu -m '' -n 2 --dist worksteal

bench: $(INSTALLED)
	$(BIN)/python benchmarks/speed.py $(if $(wildcard .venv-sbx/bin),--sbx .venv-sbx/bin/python) \
		$(if $(wildcard .venv-rltools/bin),--rltools .venv-rltools/bin/python)
	$(if $(wildcard .venv-rejax/bin),$(BIN)/python benchmarks/against_jax.py .venv-rejax/bin/python)
	$(BIN)/python benchmarks/against_contrib.py
	$(BIN)/python benchmarks/locomotion.py
	$(BIN)/python benchmarks/collection.py
	$(BIN)/python benchmarks/layers.py
	$(BIN)/python benchmarks/shared_cores.py
	$(BIN)/python benchmarks/first_minute.py
	$(BIN)/python benchmarks/sweep.py
	$(BIN)/python benchmarks/pruning.py
	$(BIN)/python benchmarks/report.py
	$(BIN)/python benchmarks/data_sets.py
	$(BIN)/python benchmarks/prioritized.py
	$(BIN)/python benchmarks/checkpoints.py
	$(BIN)/python benchmarks/atari_memory.py

# Three more peers for make bench, each in an environment of its own. RLtools needs a C++ compiler.
peers:
	$(PYTHON) -m venv .venv-sbx .venv-rltools .venv-rejax
	.venv-rejax/bin/pip install --quiet rejax==0.1.3 gymnax==0.0.9 jax==0.10.2
	.venv-sbx/bin/pip install --quiet --constraint constraints.txt torch==2.13.0
	.venv-sbx/bin/pip install --quiet --constraint constraints.txt sbx-rl==0.28.0 'gymnasium[mujoco,atari]' opencv-python-headless
	.venv-rltools/bin/pip install --quiet --constraint constraints.txt 'rltools[mkl]==2.2.1' gymnasium

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))' || \
		{ echo "rlexp needs Python 3.11 to 3.13. Name one: make PYTHON=python3.12"; exit 2; }
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt torch==2.13.0
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
