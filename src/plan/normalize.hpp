// Validated softmax, log_softmax and rms_norm calls, and their GPU plans. Pure host code.
#pragma once

#include "ops/scalings.hpp"
#include "plan/plan.hpp"

namespace samebits::detail {

inline constexpr const char* kNormalizations[] = {"softmax", "log_softmax", "rms_norm"};

struct Weight {
  const char* data;  // null if there is none
  int64_t stride;
  DType dtype;
};

struct Scaling {
  Normalization kind;
  /// Makes a RowFactors for each row, counted along `rows`, once `place_factors` has said where.
  Problem factors;
  PerAxis<Axis> rows;
  Axis along;
  const char* input;
  char* output;
  DType written;
  Weight weight;

  int64_t factor_bytes() const { return 2 * size_of(factors.written); }
};

/// Throws on any bad input.
Scaling make_scaling(Normalization kind, const View& x, int64_t axis,
                     const std::optional<View>& weight, double eps, const View& out,
                     const Options& options);

void place_factors(Problem& factors, char* memory);

/// What the planner needs to know of a GPU.
struct GpuLimits {
  int multiprocessors;
  int cluster_blocks;  // 1 without clusters
  int shared_bytes;    // for one block
};

inline constexpr int kScalingLoads = 4;
inline constexpr int kScalingThreads = 128;
inline constexpr int kFusedTileBytes = kWarpSize * kScalingLoads * kPackBytes;

/// `fused_rows` holds each row in the shared memory of a block or a cluster, and reads it once. The
/// others follow a reduction, with lanes along the rows or across them.
enum class ScalingRoute : std::uint8_t { fused_rows, scale_packs, scale_elements };

struct ScalingArgs {
  Settings settings;
  Source source;
  char* output;
  DType written;
  Weight weight;
  Axis along;
  int64_t rows;
  Layout row_inputs;
  Layout row_outputs;

  // fused_rows
  bool aligned;
  bool weight_aligned;
  int tiles;  // in a row
  int block_tiles;
  int cluster_bits;

  // The others: a thread takes kScalingLoads packs, `step` positions apart.
  const char* factors;
  bool across;
  int64_t tasks;
  int64_t step;
  int64_t line;  // threads side by side: along a row, or across the innermost kept axis
  Divisor by_line;
  Divisor by_step;
};

struct ScalingPlan {
  ScalingRoute route;
  Shape shape;  // for fused_rows: x threads a row in each of `steps` blocks, and y rows a block
  int64_t blocks;
  int shared_bytes;
  ScalingArgs args;
};

/// A forced route is the reduction's, so nothing is fused. A forced shape alone is fused_rows'.
ScalingPlan plan_scaling(const Scaling& scaling, const GpuLimits& gpu, const Forced& forced = {});

std::string describe(const ScalingPlan& plan);

}  // namespace samebits::detail
