# Every target sets up what it needs in .venv, so each works in a fresh clone.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
LAYERS := interfaces models accumulators sources kernels
ASV := cd asv_bench && $(BIN)/asv

BENCH ?= .
BASE ?= HEAD~1
NEW ?= HEAD

# The install links the sources one by one under build/, which a reinstall clears. Kernels are kept outside it.
export NUMBA_CACHE_DIR ?= $(CURDIR)/.cache/numba

.PHONY: demo test test-oldest stress lint docs bench ratios table headline compare site check-bench wheel clean machine FORCE

demo: $(VENV)/linked  ## a large covariance, split and merged, beside NumPy's
	$(BIN)/python examples/covariance.py

test: $(VENV)/with-test  ## the tests, and every example in the docs
	$(BIN)/pytest -q -n auto --maxprocesses 4 $(TESTS)

test-oldest: $(BIN)/pip  ## the tests, with the oldest version of each dependency that is allowed
	$(BIN)/python tests/floors.py > $(VENV)/floors.txt
	PIP_CONSTRAINT=$(abspath $(VENV))/floors.txt $(MAKE) test VENV=$(VENV)/oldest NUMBA_CACHE_DIR=$(CURDIR)/.cache/oldest

stress: $(VENV)/with-test  ## long runs of the random checks that the tests only sample
	$(BIN)/python tests/support/fenced_kernels.py 544
	$(BIN)/python tests/support/exact_cases.py 100000
	$(BIN)/python tests/support/fuzz_states.py 10000000 --seconds 600
	$(BIN)/python tests/support/fuzz_csv.py 10000000 --seconds 600

lint: $(VENV)/with-lint $(VENV)/with-test  ## style, types and layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

docs: $(VENV)/with-docs  ## build the manual as a web site in .cache/manual
	$(BIN)/mkdocs build

bench: $(VENV)/with-bench machine  ## run the benchmarks that match BENCH on this checkout
	$(ASV) run --python=same --set-commit-hash $$(git rev-parse HEAD) --show-stderr --bench '$(BENCH)' $(ASV_OPTIONS)

ratios:  ## run only the tracked figures, and print their table
	$(MAKE) bench BENCH=track_
	$(MAKE) table

table: $(VENV)/with-lint  ## print every tracked figure of the latest results
	@$(BIN)/python asv_bench/table.py

headline: $(VENV)/with-bench machine  ## measure the manual's figures, and write its table and chart
	$(ASV) run --python=same --set-commit-hash $$(git rev-parse HEAD) --bench "$$($(BIN)/python headline.py)"
	$(BIN)/python asv_bench/headline.py docs/performance.md
	$(BIN)/python asv_bench/chart.py

compare: $(VENV)/with-lint machine  ## build the commits BASE and NEW, and compare their times and memory
	$(ASV) continuous --split --bench '^(?!.*track_).*$(BENCH)' $(ASV_OPTIONS) $(BASE) $(NEW)

site: $(VENV)/with-lint  ## publish the results as a web site in .asv/html
	$(ASV) publish

check-bench: $(VENV)/with-lint  ## check that every benchmark imports and is well formed
	$(ASV) check --python=same

wheel: $(VENV)/linked  ## build dist/*.whl; files left in build/lib would be shipped too
	rm -rf build/lib
	$(BIN)/pip wheel -q --no-deps -w dist .

clean:
	rm -rf .cache .venv build dist *.egg-info

machine: $(VENV)/with-lint
	test -e ~/.asv-machine.json || ($(ASV) machine --yes)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14) and "chanford needs Python 3.14 or later: set PYTHON=")'
	$(PYTHON) -m venv $(VENV)

# Rewritten only when a source file comes or goes, which is when the links need making again.
$(VENV)/files: FORCE | $(BIN)/pip
	@find $(LAYERS) -name '*.py' | sort > $@.new
	@test -d build && cmp -s $@.new $@ && rm $@.new || mv $@.new $@

$(VENV)/linked: $(VENV)/files pyproject.toml
	$(BIN)/pip install -q -e .
	@touch $@

$(VENV)/with-%: pyproject.toml | $(VENV)/linked
	$(BIN)/pip install -q -e '.[$*]'
	@touch $@
