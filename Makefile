# Each target installs what it needs: Python packages into .venv, the rest with apt.
PYTHON ?= python3
JOBS ?= $(shell nproc)
BIN := .venv/bin
SOURCES = $(shell git ls-files '*.cpp' '*.hpp' '*.cu' '*.cuh')

.PHONY: demo test test-builds test-installs test-sanitizers test-arm test-gpu lint format build clean

demo: build .venv/installed
	$(BIN)/python examples/demo.py

test: build .venv/installed
	build/tests/cpp/samebits_tests --gtest_brief=1
	test ! -d build/tests/cuda || build/tests/cuda/samebits_primitive_tests --gtest_brief=1
	test ! -d build/tests/cuda || build/tests/cuda/samebits_elementary_tests --gtest_brief=1
	$(BIN)/python -m pytest -q -n $(JOBS) --maxprocesses 8

# The installed CMake package, and other GPU architectures.
test-builds: build
	scripts/test-builds.sh

# Installs from the wheel, the sdist, a git URL and a folder. FULL=1 adds CUDA and Highway.
test-installs: .venv/tools
	PYTHON=$(BIN)/python JOBS=$(JOBS) scripts/test-installs.sh

test-sanitizers: .venv/installed
	PYTHON=$(BIN)/python JOBS=$(JOBS) scripts/test-sanitizers.sh

test-arm: build
	scripts/test-arm.sh

# Needs a GPU: all tests, compute-sanitizer and the benchmark.
test-gpu: build .venv/installed
	$(BIN)/pip install -q cupy-cuda13x 'jax[cuda13]'
	PYTHON=$(BIN)/python scripts/test-gpu.sh

lint: build .venv/installed
	clang-format --dry-run --Werror $(SOURCES)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	git ls-files '*.cpp' | xargs -P $(JOBS) -n 1 clang-tidy -p build --quiet

format: .venv/installed
	clang-format -i $(SOURCES)
	$(BIN)/ruff format .

build: .venv/tools
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) $(BIN)/pip install --no-build-isolation --no-deps -e . \
	  -Cbuild-dir=build -Ccmake.define.SAMEBITS_TESTS=ON -Ccmake.define.SAMEBITS_WERROR=ON \
	  -Ccmake.define.CMAKE_EXPORT_COMPILE_COMMANDS=ON

.venv/tools: scripts/install-tools.sh Makefile
	scripts/install-tools.sh
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q nanobind scikit-build-core 'numpy>=2'
	touch $@

# Apart from the tools, so that `make -j` builds while these download.
.venv/installed: .venv/tools requirements-dev.txt
	$(BIN)/pip install -q --no-compile -r requirements-dev.txt
	touch $@

clean:
	rm -rf build .venv
