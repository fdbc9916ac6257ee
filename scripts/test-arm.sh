#!/usr/bin/env bash
# Builds the CPU back end for aarch64 and compares its bits under qemu, after `make build`.
# Needs g++-aarch64-linux-gnu and qemu-user. HIGHWAY is the folder of Highway's headers.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The host's other headers must stay out of the build.
mkdir "$work/include"
ln -s "${HIGHWAY:-/usr/include/hwy}" "$work/include/hwy"
cmake -S . -B "$work" -GNinja -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
  -DSAMEBITS_CUDA=OFF -DSAMEBITS_HIGHWAY_INCLUDE="$work/include" >/dev/null
cmake --build "$work" -j "$(nproc)" >/dev/null
aarch64-linux-gnu-g++ -std=c++20 -fopenmp -Iinclude -Isrc tests/cpp/fingerprint.cpp \
  "$work/libsamebits.a" -o "$work/fingerprint"
there=$(qemu-aarch64 -L /usr/aarch64-linux-gnu "$work/fingerprint")
here=$(build/tests/cpp/samebits_fingerprint)
echo "aarch64 $there, here $here"
test "$there" = "$here"
