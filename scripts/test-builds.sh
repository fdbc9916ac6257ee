#!/usr/bin/env bash
# Checks the CMake package and other GPU architectures, after `make build`.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

echo "A C++ program finds the installed package"
cmake --install build --component library --prefix "$work/prefix" >/dev/null
cmake -S examples/cpp -B "$work/consumer" -DCMAKE_PREFIX_PATH="$work/prefix" >/dev/null
cmake --build "$work/consumer" >/dev/null
test "$("$work/consumer/row_sums")" = "6 15"

if ! command -v nvcc >/dev/null; then
  echo "Skipped, for want of nvcc: the kernels compile for sm_75 to sm_120"
  exit
fi
echo "The kernels compile for sm_75 to sm_120"
# Of the dense kernels, one operation's worth, which holds every template.
printf '%s\n' {75,80,86,89,100,120}" kernels" {75,120}" "{groups,grouping,normalize} |
  xargs -P "$(nproc)" -L 1 sh -c 'nvcc -std=c++20 --expt-relaxed-constexpr -Werror all-warnings \
    -arch=sm_$1 -Iinclude -Isrc -DSAMEBITS_KERNEL_SHARDS=1000 -DSAMEBITS_KERNEL_SHARD=19 \
    -cubin src/cuda/$2.cu -o "$0/$2$1.cubin"' "$work"
