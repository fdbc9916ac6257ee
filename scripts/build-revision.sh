#!/usr/bin/env bash
# Builds a git revision into a folder that bench/compare.py can time: build-revision.sh REVISION FOLDER
set -euo pipefail
[ $# = 2 ] || { echo "Usage: $0 REVISION FOLDER" >&2 && exit 2; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

git -C "$(dirname "$0")/.." archive "$1" | tar -x -C "$work"
CMAKE_BUILD_PARALLEL_LEVEL=${JOBS:-$(nproc)} "${PYTHON:-python3}" -m pip install -q --no-deps \
  --upgrade --target "$2" "$work"
