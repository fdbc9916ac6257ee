#!/usr/bin/env bash
# Runs the override's tests on the CPU with the torch of .venv-newest. Arguments replace the tests.
set -euo pipefail
cd "$(dirname "$0")/.."
python=.venv-newest/bin/python

# Samebits and the test tools come from .venv, which stands behind the newer torch on the path.
packages='import sysconfig; print(sysconfig.get_path("purelib"))'
echo "import site; site.addsitedir('$(.venv/bin/python -c "$packages")')" \
  >"$("$python" -c "$packages")/borrowed.pth"

"$python" -c 'import torch; print("The newest torch is", torch.__version__)'
[ $# -gt 0 ] || set -- tests/python/test_{torch_*,gradients*,autograd}.py
"$python" -m pytest -q -n "${JOBS:-$(nproc)}" --maxprocesses 8 -m "not gpu" "$@"
