// Validated softmax, log_softmax and rms_norm calls.
#pragma once

#include "reduce/api.hpp"
#include "rowwise/kernels/args.hpp"
#include "rowwise/kernels/epilogues.hpp"

namespace samebits::detail {

inline constexpr const char* kRowwiseNames[] = {"softmax", "log_softmax", "rms_norm"};

/// Calls `visitor` with the epilogue that `kind` names.
template <class Visitor>
void visit_epilogue(RowwiseKind kind, DType accumulator, Visitor visitor) {
  visit_type(Types<float, double>{}, accumulator, [&]<class T>(T) {
    if (kind == RowwiseKind::softmax) visitor(Softmax<T>{});
    if (kind == RowwiseKind::log_softmax) visitor(LogSoftmax<T>{});
    if (kind == RowwiseKind::rms_norm) visitor(RmsNorm<T>{});
  });
}

/// Whether a pair of input and output types has kernels that load packs.
inline bool has_packed_kernels(DType stored, DType written) {
  return stored == written || (is_half(stored) && written == DType::float32);
}

struct RowwiseProblem {
  RowwiseKind kind;
  /// The reduction that writes a RowFactors for each row, in the order of `rows`. It has no output
  /// until `place_factors` gives it one.
  Problem factors;
  PerAxis<Axis> rows;  // the kept axes
  Axis along;          // the reduced axis
  const char* input;
  char* output;
  DType written;
  Weight weight;

  int64_t factor_bytes() const { return 2 * size_of(factors.written); }
};

/// Throws on any bad input.
RowwiseProblem make_rowwise(RowwiseKind kind, const View& x, int64_t axis,
                            const std::optional<View>& weight, double eps, const View& out,
                            const Options& options);

void place_factors(Problem& factors, char* memory);

}  // namespace samebits::detail
