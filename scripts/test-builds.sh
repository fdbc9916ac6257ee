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
# Of the dense kernels, one operation's worth: float sums, which hold every template.
# With more shards than entries, a shard is the entry of that index.
cat >"$work/float_sums.hpp" <<'END'
#define SAMEBITS_KERNEL_SHARDS 1000
#define SAMEBITS_KERNEL_SHARD index_in<OfFloats<Family::sum, Sum>>(Catalog{})
END
oldest=75 newest=120
{
  for source in src/cuda/*.cu; do
    printf "%s $(basename "$source" .cu)\n" $oldest $newest
  done
  printf '%s kernels\n' 80 86 89 100
} | xargs -P "$(nproc)" -L 1 sh -c 'nvcc -std=c++20 --expt-relaxed-constexpr -Werror all-warnings \
    -arch=sm_$1 -Iinclude -Isrc -include "$0/float_sums.hpp" \
    -cubin src/cuda/$2.cu -o "$0/$2.$1.cubin"' "$work"

echo "Every kernel in the sources is among those compiled"
kernels=$(cat src/cuda/*.cu src/cuda/*.cuh |
  grep -Pzo '(__global__[^;{]*?void|SAMEBITS_KERNEL\(Op\))\s+\K\w+(?=\()' | tr '\0' '\n')
for arch in $oldest $newest; do
  compiled=$(strings "$work"/*."$arch".cubin | grep '^\.text\.')
  for kernel in $kernels; do
    # In a mangled name, its length comes first.
    if ! grep -q "${#kernel}$kernel" <<<"$compiled"; then
      echo "$kernel was not compiled for sm_$arch" >&2
      exit 1
    fi
  done
done
