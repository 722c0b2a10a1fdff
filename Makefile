PYTHON ?= python3
VENV = .venv
FLOOR = .venv-floor
FLOOR_VERSIONS = pyspark==3.5.0 numpy==1.23.5 pandas==1.5.3 pyarrow==14.0.1 numba==0.57.1 'pyzmq==24.*' duckdb==1.3.0
BENCHMARK = .venv-benchmark

.PHONY: demo test test-core test-spark test-cluster test-floor lint params benchmark-env prerequisites

demo: $(VENV)/demo
	$(VENV)/bin/python jobs/demo.py

# The two halves run side by side.
test: $(VENV)/test
	$(MAKE) --jobs 2 --keep-going --no-print-directory test-core test-spark

test-core: $(VENV)/test
	$(VENV)/bin/python -m pytest -q -m "not cluster" tests/core

test-spark: $(VENV)/test
	$(VENV)/bin/python -m pytest -q -m "not cluster" --ignore tests/core

# Tests that start applications of their own: real executors, faults, Spark Connect, installs.
test-cluster: $(VENV)/test
	$(VENV)/bin/python -m pytest -m cluster

# The oldest supported versions, which need Python 3.11.
test-floor: $(FLOOR)/test
	$(FLOOR)/bin/python -m pytest -m floor tests/test_digests.py tests/core/model/export/test_sql.py tests/engines tests/ml tests/cli

lint: $(VENV)/test
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy

# After a change to the Params' declarations.
params: $(VENV)/test
	$(VENV)/bin/python -m sparkgb.ml.params.generate

benchmark-env: $(BENCHMARK)/benchmark

$(VENV)/demo $(VENV)/test $(BENCHMARK)/benchmark: pyproject.toml | prerequisites
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable '.[$(@F)]'
	@touch $@

$(FLOOR)/test: pyproject.toml | prerequisites
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable . $(FLOOR_VERSIONS) pytest psutil scikit-learn
	@touch $@

prerequisites:
	@"$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version 2>&1 | grep -Eq 'version "(1[7-9]|[2-9][0-9])' \
		|| { echo "sparkgb needs Java 17 or later: install it, or point JAVA_HOME at it" >&2; exit 1; }
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
		|| { echo "sparkgb needs Python 3.11 or later: install it, or pass PYTHON=..." >&2; exit 1; }
