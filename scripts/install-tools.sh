#!/usr/bin/env bash
# Installs the system packages that building, testing and linting need. CUDA is up to the user.
set -euo pipefail

packages=(g++ ccache cmake ninja-build libgtest-dev libhwy-dev libomp-dev clang-format clang-tidy)
if ! command -v apt-get >/dev/null; then
  echo "No apt here. Make sure that these are installed: ${packages[*]}"
elif ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
  sudo=$([ "$(id -u)" = 0 ] || echo sudo)
  $sudo apt-get update -q
  $sudo apt-get install -qy "${packages[@]}"
fi
