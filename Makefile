# Each target installs what it needs: Python packages into .venv, the rest with apt.
PYTHON ?= python3
JOBS ?= $(shell nproc)
BEFORE ?= HEAD
BIN := .venv/bin
SOURCES = $(shell git ls-files '*.cpp' '*.hpp' '*.cu' '*.cuh')
# uv unpacks torch and its CUDA libraries several times as fast as pip.
INSTALL := $(BIN)/uv pip install -q --python
# Both builds share one folder and one set of flags, so neither repeats the other's work.
BUILD := CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) $(BIN)/pip install --no-build-isolation --no-deps -e . \
  -Cbuild-dir=build -Ccmake.define.SAMEBITS_WERROR=ON -Ccmake.define.CMAKE_EXPORT_COMPILE_COMMANDS=ON
BUILD_IF_ABSENT := $(if $(wildcard .venv/lib/*/site-packages/samebits),,build)

# Packages come without bytecode. If Python may not store it, every process compiles torch anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-newest-torch test-oldest-jax test-builds test-installs test-sanitizers test-arm test-gpu \
  compare lint format build extension newest-torch clean

demo: extension .venv/torch
	$(BIN)/python examples/demo.py

test: build .venv/installed
	build/tests/cpp/samebits_tests --gtest_brief=1
	test ! -d build/tests/cuda || build/tests/cuda/samebits_primitive_tests --gtest_brief=1
	test ! -d build/tests/cuda || build/tests/cuda/samebits_elementary_tests --gtest_brief=1
	$(BIN)/python -m pytest -q -n $(JOBS) --maxprocesses 8

# The override's tests on the newest torch, with the extension as it was last built.
test-newest-torch: $(BUILD_IF_ABSENT) .venv/installed newest-torch
	JOBS=$(JOBS) scripts/test-newest-torch.sh

# The oldest JAX that can trace a call.
test-oldest-jax: $(BUILD_IF_ABSENT) .venv/installed
	$(INSTALL) .venv --target build/oldest-jax --no-deps jax==0.10.0 jaxlib==0.10.0
	PYTHONPATH=build/oldest-jax $(BIN)/python -m pytest -q -n $(JOBS) --maxprocesses 8 -m "not gpu" \
	  tests/python/test_jax.py

# The installed CMake package.
test-builds: build
	scripts/test-builds.sh

# Installs from the wheel, the sdist and a git URL. FULL=1 adds a folder, CUDA, Highway and a model.
test-installs: .venv/test-tools $(if $(FULL),.venv/installed)
	PYTHON=$(BIN)/python JOBS=$(JOBS) scripts/test-installs.sh

test-sanitizers: .venv/test-tools .venv/installed
	PYTHON=$(BIN)/python JOBS=$(JOBS) scripts/test-sanitizers.sh

test-arm: build
	scripts/test-arm.sh

# Needs a GPU: all tests, compute-sanitizer and the benchmark.
test-gpu: build .venv/installed
	$(INSTALL) .venv cupy-cuda13x 'jax[cuda13]'
	PYTHON=$(BIN)/python scripts/test-gpu.sh

# Needs a GPU: this checkout's speed against that of a git revision, as in BEFORE=HEAD~3.
compare: extension .venv/torch
	PYTHON=$(BIN)/python JOBS=$(JOBS) scripts/build-revision.sh $(BEFORE) build/before
	$(BIN)/python bench/compare.py build/before --csv build/comparison.csv

lint: build .venv/installed
	clang-format --dry-run --Werror $(SOURCES)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	JOBS=$(JOBS) scripts/tidy.sh

format: .venv/test-tools .venv/installed
	clang-format -i $(SOURCES)
	$(BIN)/ruff format .

# The Python package, the C++ tests and the benchmarks' kernels.
build: .venv/test-tools
	$(BUILD) -Ccmake.define.SAMEBITS_TESTS=ON

# The Python package alone.
extension: .venv/tools
	$(BUILD) -Cbuild.targets=_core

newest-torch: .venv/tools
	test -d .venv-newest || $(BIN)/python -m venv --without-pip .venv-newest
	$(INSTALL) .venv-newest --upgrade torch

.venv/tools: Makefile
	scripts/install-tools.sh g++ cmake ninja-build libhwy-dev
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q uv
	$(INSTALL) .venv nanobind scikit-build-core 'numpy>=2'
	touch $@

.venv/test-tools: .venv/tools
	scripts/install-tools.sh ccache libgtest-dev libomp-dev clang-format
	touch $@

# Apart from the tools, so that `make -j` builds while these download.
.venv/torch: .venv/tools requirements-dev.txt
	$(INSTALL) .venv --constraint requirements-dev.txt torch
	touch $@

.venv/installed: .venv/tools requirements-dev.txt
	$(INSTALL) .venv -r requirements-dev.txt
	touch $@

clean:
	rm -rf build .venv .venv-newest
