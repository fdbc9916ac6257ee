#!/usr/bin/env bash
# Checks the installed CMake package, after `make build`.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

echo "A C++ program finds the installed package"
cmake --install build --component library --prefix "$work/prefix" >/dev/null
cmake -S examples/cpp -B "$work/consumer" -DCMAKE_PREFIX_PATH="$work/prefix" >/dev/null
cmake --build "$work/consumer" >/dev/null
test "$("$work/consumer/row_sums")" = "6 15"
