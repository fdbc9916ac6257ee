#!/usr/bin/env bash
# Everything that needs a GPU, on a finished build: scripts/test-gpu.sh [tests] [sanitize] [bench]
# BUILD is the build folder, RESULTS takes the benchmark's files, PYTHON imports samebits.
set -euo pipefail
cd "$(dirname "$0")/.."
BUILD=${BUILD:-build}
RESULTS=${RESULTS:-$BUILD}
PYTHON=${PYTHON:-python3}
export XLA_PYTHON_CLIENT_PREALLOCATE=false

tests() {
  "$BUILD/tests/cpp/samebits_tests" --gtest_brief=1
  "$BUILD/tests/cuda/samebits_primitive_tests" --gtest_brief=1
  "$BUILD/tests/cuda/samebits_elementary_tests" --gtest_brief=1
  "$BUILD/tests/cuda/fused_row_sums"
  "$PYTHON" -m pytest -q --require-gpu -m gpu
}

# The tools check the primitives, and the tests that force every kernel and block shape.
sanitize() {
  local jobs=() tool status=0
  for tool in memcheck racecheck synccheck initcheck; do
    local check=(compute-sanitizer --tool "$tool" --error-exitcode 1 --report-api-errors no)
    case $tool in
      synccheck) check+=(--num-cuda-barriers 2048) ;; # its default table is too small for products
      initcheck) check+=(--check-api-memory-access no) ;; # it does not see what TMA writes
    esac
    "${check[@]}" "$PYTHON" -m pytest -q --require-gpu -p no:cacheprovider \
      -m "gpu and not huge" tests/python/test_{routes,strided,groups,family,normalize,partial,norms,losses,layer_gradients,matmul_kernels,attention_kernels,group_catalog,message_passing,scan_kernels,exact,exact_parts}.py >"$RESULTS/routes-$tool.log" 2>&1 &
    jobs+=($!)
    "${check[@]}" "$BUILD/tests/cuda/samebits_primitive_tests" --gtest_brief=1 \
      >"$RESULTS/primitives-$tool.log" 2>&1 &
    jobs+=($!)
  done
  for job in "${jobs[@]}"; do wait "$job" || status=1; done
  tail -n 2 "$RESULTS"/*check.log
  return $status
}

bench() {
  "$PYTHON" bench/dense.py "$RESULTS/dense.csv" --peers "$BUILD/bench/libsamebits_peers.so"
  "$PYTHON" bench/family.py "$RESULTS/family.csv" --peers "$BUILD/bench/libsamebits_peers.so"
  "$PYTHON" bench/cliffs.py "$RESULTS/cliffs.csv" --seed 10 --peers "$BUILD/bench/libsamebits_peers.so"
  "$PYTHON" bench/transposed.py "$RESULTS/transposed.csv"
  "$PYTHON" bench/compiled.py "$RESULTS/compiled.csv"
  "$PYTHON" bench/layers.py "$RESULTS/layers.csv"
  "$PYTHON" bench/gpu_products.py "$RESULTS/products.csv"
  "$PYTHON" bench/gpu_attention.py "$RESULTS/attention.csv"
  "$PYTHON" bench/models.py "$RESULTS/models.csv"
  "$PYTHON" bench/whole_model.py "$RESULTS/whole-model.csv"
  "$PYTHON" bench/pointwise.py
  "$PYTHON" bench/accuracy.py
  "$PYTHON" bench/host.py
  "$PYTHON" bench/compilation.py "$RESULTS/compilation.csv"
  "$PYTHON" bench/sharded.py
  "$PYTHON" bench/scatter.py "$RESULTS/scatter.csv"
  "$PYTHON" bench/scatter_override.py
  "$PYTHON" bench/gpu_scans.py "$RESULTS/scans.csv"
  "$PYTHON" bench/gpu_exact.py "$RESULTS/exact.csv"
  "$PYTHON" bench/message_passing.py "$RESULTS/message-passing.csv"
  "$BUILD/bench/samebits_primitives" >"$RESULTS/primitives.csv"
  "$PYTHON" bench/report_primitives.py "$RESULTS/primitives.csv"
}

[ $# -gt 0 ] || set -- tests sanitize bench
for stage in "$@"; do "$stage"; done
