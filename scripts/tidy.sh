#!/usr/bin/env bash
# Runs clang-tidy after `make build`, on the files that are named or else on all.
set -euo pipefail
cd "$(dirname "$0")/.."

# Version 22 skips the system's headers, and so takes a third of the time. Others work too.
scripts/install-tools.sh clang-tidy-22 || scripts/install-tools.sh clang-tidy
tidy=$(command -v clang-tidy-22 || command -v clang-tidy)
options=(-p build --quiet)
# Debian allows the omp.h of only one version of clang, and clang cannot read GCC's.
if omp=$(compgen -G '/usr/lib/llvm-*/lib/clang/*/include/omp.h' | head -n 1); then
  options+=("--extra-arg=-idirafter$(dirname "$omp")")
fi

if [ $# -gt 0 ]; then printf '%s\n' "$@"; else git ls-files '*.cpp'; fi |
  xargs -P "${JOBS:-$(nproc)}" -n 1 "$tidy" "${options[@]}"
