// The tiles of each route, and how long each would take. This affects speed alone.
#pragma once

#include <span>

#include "product/gpu_kernel.hpp"
#include "product/problem.hpp"
#include "runtime/cuda/api.hpp"

namespace samebits::detail {

/// A tile, and the cycles that it takes on a route other than wgmma.
struct TimedTile {
  ProductTile tile;
  /// For each position of k: of a multiprocessor's first task, and of each further one.
  float first = 0, further = 0;
  /// Those change by this factor if the lines of both operands run along their edges.
  float along_edges = 1;
  float per_task = 0;
};

std::span<const TimedTile> tiles_of(GpuProductRoute route, DType dtype);

/// How many clusters run at once, if each block has a multiprocessor to itself.
int clusters_in(const GpuLimits& gpu, const ProductTile& tile);

/// A problem as some tile cuts it: into `tasks` for clusters, each of `depth` positions of k.
struct ProductWork {
  const ProductProblem& problem;
  int64_t tasks, depth;
  /// Of the address of each line, in bytes, up to a cache line.
  int a_alignment, b_alignment;
};

float estimated_cycles(const ProductKernel& kernel, const TimedTile& timed, const ProductWork& work,
                       const GpuLimits& gpu);

}  // namespace samebits::detail
