#!/usr/bin/env bash
# Installs the system packages that are named, if any is missing. CUDA is up to the user.
set -euo pipefail

if ! command -v apt-get >/dev/null; then
  echo "No apt here. Make sure that these are installed: $*"
elif ! dpkg -s "$@" >/dev/null 2>&1; then
  sudo=$([ "$(id -u)" = 0 ] || echo sudo)
  $sudo apt-get update -q
  $sudo apt-get install -qy --no-install-recommends "$@"
fi
