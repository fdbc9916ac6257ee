#!/usr/bin/env bash
# Installs in each way that a user might, into new places outside the checkout, and runs the result.
# The git URL gives HEAD. FULL=1 makes the default build, with CUDA and Highway if they are there. It
# also installs from a folder, and runs the model example with the torch and transformers of PYTHON.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
python=$("${PYTHON:-python3}" -c 'import sys; print(sys.executable)')
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Each build reads its own sources, and compiles only what no earlier one has. That needs the same
# relative paths, so every build folder lies in its source folder, and one name for the compiler.
export CXX=${CXX:-c++} PIP_CACHE_DIR=$work/pip PIP_COMPILE=0
export TMPDIR=$work CCACHE_BASEDIR=$work CCACHE_DIR=$work/ccache SKBUILD_BUILD_DIR=build-pip
export CMAKE_{CXX,CUDA}_COMPILER_LAUNCHER=ccache CMAKE_BUILD_PARALLEL_LEVEL=${JOBS:-$(nproc)}
options=()
if [ "${FULL:-0}" = 0 ]; then
  # The bits do not depend on optimisation, which is slow.
  options=(-DSAMEBITS_CUDA=OFF -DSAMEBITS_HIGHWAY=OFF -DCMAKE_CXX_FLAGS_RELEASE=-O0)
fi
export CMAKE_ARGS=${options[*]}

quietly() { "$@" >"$work/log" 2>&1 || { cat "$work/log" && false; }; }

# Runs the command that follows the name in a new environment, and then the package it installed.
check() (
  echo "From the $1"
  "$python" -m venv "$work/$1"
  source "$work/$1/bin/activate"
  quietly "${@:2}"
  cd "$VIRTUAL_ENV"
  python "$checkout/tests/installed.py"
  python -m samebits >report
  grep -E "^(cuda|cpu):" report
  [ "${FULL:-0}" != 0 ] || test "$(grep -cEx "cuda: False|cpu: portable" report)" = 2
  grep "CPU: 1af415b937b5ebd2" report
  [ "${FULL:-0}" != 0 ] || return 0
  packages='import sysconfig; print(sysconfig.get_path("purelib"))'
  "$python" -c "$packages" >"$(python -c "$packages")/borrowed.pth"
  python "$checkout/examples/same_logits.py" --dtype float32 >report
  test "$(grep -c "^samebits.*: 0 of" report)" = 6
)

echo "The sdist holds the tracked files and no others"
"$python" -m venv "$work/tools"
"$work/tools/bin/pip" install -q build
quietly "$work/tools/bin/pyproject-build" --sdist --outdir "$work" .
mkdir "$work/source"
tar -xf "$work"/*.tar.gz -C "$work/source" --strip-components 1
diff <({ git ls-files ':!.*' && echo PKG-INFO; } | sort) \
  <(find "$work/source" -type f -printf '%P\n' | sort)

unset PYTHONPATH
cd "$work"
check sdist pip install ./*.tar.gz
# The wheel that pip has just built from the sdist.
check wheel pip install "$(sdist/bin/pip cache list samebits --format abspath)"
check repository pip install "git+file://$checkout"
cd source
[ "${FULL:-0}" = 0 ] || check folder pip install .

echo "With CMake alone"
HOME=$work
quietly cmake -S . -B build-cpp "${options[@]}"
quietly cmake --build build-cpp -j "$(nproc)"
quietly cmake --install build-cpp --prefix ~/.local
quietly cmake -S examples/cpp -B "$work/consumer" -DCMAKE_PREFIX_PATH=~/.local
quietly cmake --build "$work/consumer"
test "$("$work/consumer/row_sums")" = "6 15"
