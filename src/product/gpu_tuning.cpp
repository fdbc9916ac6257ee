// The tiles and all the constants were fitted to the times of every tile on layers and random
// shapes, on Hopper. bench/product_tiles.py shows how far the choice is from the fastest tile.
#include "product/gpu_tuning.hpp"

#include <cmath>

namespace samebits::detail {
namespace {

// A warpgroup takes all of a tile's columns.
constexpr TimedTile wgmma_tile(int rows, int columns, int depth, int stages, int blocks = 1,
                               int cluster_rows = 1, int cluster_columns = 1) {
  return {{rows, columns, rows > 192 ? 128 : kWgmmaRows, columns, depth, stages, blocks, 0,
           cluster_rows, cluster_columns}};
}

// The thin ones leave room for a second block, so that the next kernel can start early.
constexpr TimedTile kWgmmaTiles[] = {
    wgmma_tile(8, 8, 256, 12, 2),         wgmma_tile(8, 16, 256, 8, 2),
    wgmma_tile(8, 32, 256, 5, 2),         wgmma_tile(8, 64, 128, 5, 2),
    wgmma_tile(8, 128, 64, 5, 2),         wgmma_tile(16, 16, 256, 6, 2),
    wgmma_tile(16, 64, 128, 5, 2),        wgmma_tile(32, 32, 128, 6, 2),
    wgmma_tile(64, 16, 256, 5),           wgmma_tile(64, 32, 128, 8),
    wgmma_tile(64, 64, 64, 6, 2),         wgmma_tile(64, 64, 128, 6),
    wgmma_tile(64, 64, 128, 6, 1, 2, 2),  wgmma_tile(64, 96, 128, 5),
    wgmma_tile(128, 64, 64, 8),           wgmma_tile(128, 64, 64, 8, 1, 2, 2),
    wgmma_tile(128, 96, 64, 6),           wgmma_tile(128, 96, 64, 6, 1, 2, 1),
    wgmma_tile(128, 128, 64, 6),          wgmma_tile(128, 128, 64, 6, 1, 2, 2),
    wgmma_tile(128, 160, 64, 5, 1, 2, 1), wgmma_tile(128, 192, 64, 4),
    wgmma_tile(128, 224, 64, 4),          wgmma_tile(128, 256, 64, 4),
    wgmma_tile(128, 256, 64, 4, 1, 2, 1), wgmma_tile(192, 192, 64, 4, 1, 1, 2),
    wgmma_tile(256, 128, 64, 4, 1, 1, 2)};

// Timed on misaligned operands, which are all that Hopper sends this way.
constexpr TimedTile kMmaTiles[] = {{{16, 8, 16, 8, 256, 5, 2, 256}, 4.03, 1.96, 1.36, 1324},
                                   {{16, 16, 16, 8, 256, 5, 2, 256}, 4.73, 3.94, 1.51, 1329},
                                   {{16, 32, 16, 8, 256, 4, 2, 256}, 7.05, 6.65, 1.53, 1287},
                                   {{16, 64, 16, 16, 128, 4, 2, 256}, 13.2, 11, 1.06, 1294},
                                   {{32, 32, 16, 16, 128, 4, 2, 256}, 10.4, 8.5, 1.39, 1298},
                                   {{64, 32, 32, 16, 128, 4, 1, 256}, 15.6, 16.7, 1.18, 2165},
                                   {{64, 64, 32, 16, 64, 4, 2}, 30.2, 21.6, 0.92, 1489},
                                   {{64, 64, 32, 32, 128, 4, 1, 256}, 21.1, 22.2, 1, 3558},
                                   {{128, 64, 64, 32, 64, 4, 1, 256}, 32.9, 33.4, 1, 5755},
                                   {{128, 128, 64, 32, 32, 4, 2}, 55.4, 37.3, 0.92, 10270},
                                   {{128, 128, 64, 32, 64, 3, 1}, 49.5, 46.7, 0.99, 10850}};

constexpr TimedTile kPortableTiles[] = {{{4, 32, 1, 1, 128, 3, 2}, 40, 25, 1, 500},
                                        {{32, 32, 2, 2, 64, 2, 2}, 150, 140, 1, 1000}};

constexpr LineOrder kAlongK = LineOrder::along_k, kAlongEdge = LineOrder::along_edge;

constexpr TimedTile kFloatTiles[] = {
    {{4, 8, 1, 1, 256, 6, 2, 128}, 4.65, 2.64, 6.13, 215},
    {{4, 32, 1, 1, 128, 5, 2, 128}, 6.77, 7.6, 1.7, 139},
    {{8, 8, 1, 1, 256, 6, 2, 256, 1, 1, kAlongK}, 4.47, 3.52, 1.95, 516},
    {{8, 16, 1, 1, 256, 4, 1, 256, 1, 1, kAlongK}, 5.83, 5.93, 1.75, 340},
    {{8, 32, 2, 1, 128, 5, 2, 128}, 9.08, 9.18, 1.31, 405},
    {{16, 32, 2, 2, 128, 4, 2, 128}, 10.8, 9.87, 1.11, 821},
    {{32, 32, 4, 2, 64, 4, 2, 128}, 18.1, 18.6, 0.98, 508},
    {{32, 64, 4, 4, 64, 4, 2, 128}, 29.6, 24.1, 0.98, 1505},
    {{64, 64, 8, 4, 32, 3, 2, 128, 1, 1, kAlongEdge}, 60.9, 51.2, 0.85, 2355},
    {{64, 64, 8, 4, 32, 4, 2}, 60.1, 46.8, 0.95, 1835},
    {{128, 128, 8, 8, 32, 3, 1, 128, 1, 1, kAlongEdge}, 168.5, 167.7, 0.96, 4247},
    {{128, 128, 8, 8, 32, 3, 2, 0, 1, 1, kAlongEdge}, 202.5, 185.8, 0.79, 3050}};

constexpr TimedTile kDoubleTiles[] = {{{4, 16, 1, 1, 128, 4, 2, 128}, 10, 8, 1.5, 300},
                                      {{32, 32, 4, 2, 32, 4, 2, 128}, 36, 36, 1, 800},
                                      {{128, 64, 8, 4, 16, 3, 1}, 180, 180, 1, 4000}};

float real(int64_t n) { return static_cast<float>(n); }

// A kernel is bound by its slowest resource, and a little slower where others come close.
float slowest(std::initializer_list<float> times) {
  double sum = 0;
  for (const double time : times) sum += time * time * time * time * time * time;
  return static_cast<float>(std::cbrt(std::sqrt(sum)));
}

float memory_cycles(const ProductProblem& problem) {
  constexpr float kBytesInCycle = 1750;
  const float m = real(problem.rows.extent), n = real(problem.columns.extent);
  return real(element_count(problem.batch) * size_of(problem.dtype)) *
         ((m + n) * real(problem.depth.extent) + m * n) / kBytesInCycle;
}

// What an operand costs for each position of k, in aligned lines: for the multiprocessor that
// receives them, and for the L2 cache.
struct LineCosts {
  float received, sent;

  LineCosts(int edge, int64_t extent, bool along_k, int alignment, int sharers) {
    const int line_bytes = along_k ? kCacheLine : line_bytes_for(edge);
    const bool is_trimmed = along_k && sharers == 1;
    float lines = real(is_trimmed ? std::min<int64_t>(edge, extent) : edge) * 2 / real(line_bytes);
    if (line_bytes < kCacheLine) lines *= 0.9F;
    if (extent < edge && !is_trimmed) lines *= 1.5F;  // TMA is slow outside the array
    const bool is_aligned = alignment >= line_bytes, has_whole_sectors = alignment >= kSectorBytes;
    received = lines * (is_aligned ? 1 : has_whole_sectors ? 1.2F : 1.45F);
    sent = lines * (is_aligned ? 1 : has_whole_sectors ? 1.83F : 2.66F);
  }
};

float wgmma_cycles(const ProductKernel& kernel, const ProductWork& work, float tasks_in_turn) {
  const ProductTile& tile = kernel.tile;
  const LineCosts a(tile.rows, work.problem.rows.extent, kernel.a.along_k, work.a_alignment,
                    tile.cluster_columns);
  const LineCosts b(tile.columns, work.problem.columns.extent, kernel.b.along_k, work.b_alignment,
                    tile.cluster_rows);
  const float depth = real(round_up(work.depth, kChainStep)), in_turn = tasks_in_turn * depth;
  // A warpgroup that is alone also waits at the start of each stage.
  const float steps = real(ceil_div(tile.rows, kWgmmaRows) * std::max(tile.columns, 27)) / 32 +
                      (tile.workers() == 1 ? 83 / real(tile.depth) : 0);
  const float sent = a.sent * real(tile.cluster_rows) + b.sent * real(tile.cluster_columns);
  const float latency = 1500 / real(tile.stages * tile.depth);
  const float writing = 260 + 0.078F * real(tile.rows * tile.columns);
  const float starting =
      138 * real(tile.cluster_blocks() - 1) + real((tile.rows + tile.columns) * tile.depth) / 64;
  return slowest({in_turn * steps, in_turn * (a.received + b.received) * 1.14F,
                  real(work.tasks) * depth * sent * 0.0153F,
                  std::ceil(tasks_in_turn / real(tile.blocks)) * depth * latency,
                  memory_cycles(work.problem)}) +
         tasks_in_turn * writing + starting;
}

}  // namespace

std::span<const TimedTile> tiles_of(GpuProductRoute route, DType dtype) {
  if (route == GpuProductRoute::wgmma) return kWgmmaTiles;
  if (route == GpuProductRoute::mma) return kMmaTiles;
  if (route == GpuProductRoute::portable) return kPortableTiles;
  if (dtype == DType::float64) return kDoubleTiles;
  return kFloatTiles;
}

int clusters_in(const GpuLimits& gpu, const ProductTile& tile) {
  // Multiprocessors come in pairs, but larger clusters leave some of each group of them idle.
  const int usable =
      tile.cluster_blocks() > 2 ? gpu.multiprocessors * 10 / 11 : gpu.multiprocessors;
  return std::max(usable / tile.cluster_blocks(), 1);
}

float estimated_cycles(const ProductKernel& kernel, const TimedTile& timed, const ProductWork& work,
                       const GpuLimits& gpu) {
  const float in_turn = real(ceil_div(work.tasks, clusters_in(gpu, kernel.tile)));
  if (kernel.route == GpuProductRoute::wgmma) return wgmma_cycles(kernel, work, in_turn);
  float chains = (timed.first + (in_turn - 1) * timed.further) * real(work.depth);
  for (const OperandAccess& access : {kernel.a, kernel.b})
    chains *= access.along_k ? 1 : std::sqrt(timed.along_edges);
  return slowest({chains, memory_cycles(work.problem)}) + in_turn * timed.per_task;
}

}  // namespace samebits::detail
