#!/usr/bin/env bash
# Runs the C++ tests and the CPU's Python tests under ASan and UBSan. Arguments replace the latter.
# PYTHON has the packages of requirements-dev.txt, and BUILD is kept for the next run.
set -euo pipefail
cd "$(dirname "$0")/.."
BUILD=${BUILD:-build/sanitizers}
PYTHON=${PYTHON:-python3}
JOBS=${JOBS:-$(nproc)}
flags="-O1 -g1 -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all"

# An environment that borrows PYTHON's packages, and has a samebits of its own.
packages='import sysconfig; print(sysconfig.get_path("purelib"))'
python=$BUILD/venv/bin/python
"$PYTHON" -m venv "$BUILD/venv"
"$PYTHON" -c "$packages" >"$("$python" -c "$packages")/borrowed.pth"
CMAKE_BUILD_PARALLEL_LEVEL=$JOBS "$python" -m pip install -q --no-build-isolation --no-deps \
  --ignore-installed . -Cbuild-dir="$BUILD" -Ccmake.build-type=None -Cinstall.strip=false \
  -Ccmake.define.{SAMEBITS_CUDA=OFF,SAMEBITS_TESTS=ON,CMAKE_CXX_FLAGS="$flags"}

export UBSAN_OPTIONS=print_stacktrace=1
"$BUILD/tests/cpp/samebits_tests" --gtest_brief=1

# Python links neither runtime, and ASan must find C++'s at start-up to follow exceptions.
runtimes="$(c++ -print-file-name=libasan.so) $(c++ -print-file-name=libstdc++.so)"
[ $# -gt 0 ] || set -- tests/python/test_{arithmetic,bits,cpu,errors,family,groups,hashes}.py \
  tests/python/test_{libraries,matmul,normalize,partial,scans,stress,stress_capabilities}.py \
  tests/python/test_{attention,exact,exact_parts,float8,group_catalog,initial,message_passing,skipping_nan}.py
# Python leaks at exit by design. A report ends its process, so pytest must not hold back stderr.
LD_PRELOAD=$runtimes ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc \
  "$python" -m pytest -q -n "$JOBS" --maxprocesses 8 --max-worker-restart 50 --capture=sys \
  -m "not gpu and not huge" "$@"
