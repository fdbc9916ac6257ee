#include "attention/gpu_kernels.hpp"

#include <bit>

#include "core/type_names.hpp"

namespace samebits::detail::attention {
namespace {

using cuda::instance;

std::string literal_of(const Tile& tile) {
  std::string text = "attention::Tile{";
  for (const int field : std::bit_cast<TileFields>(tile)) text += std::to_string(field) + ",";
  return text + "}";
}

std::string engine_of(const PassKernel& kernel) {
  const std::string_view type = type_name(kernel.dtype);
  switch (kernel.route) {
    case Route::wgmma:
      return instance("attention::WgmmaEngine", type);
    case Route::mma:
      return instance("attention::MmaEngine", type, kernel.in_halves);
    case Route::portable:
      return instance("attention::PortableEngine", type);
    default:
      return "attention::FmaEngine";
  }
}

// Its header, and its name.
std::pair<const char*, const char*> job_of(const PassKernel& kernel) {
  if (kernel.pass == Pass::forward) {
    return {"attention/kernels/forward.cuh", kernel.writes_statistics
                                                 ? "attention::ForwardWithStatistics"
                                                 : "attention::ForwardAlone"};
  }
  if (kernel.pass == Pass::query_gradient)
    return {"attention/kernels/query_gradient.cuh", "attention::QueryGradient"};
  return {"attention/kernels/key_gradients.cuh", "attention::KeyGradients"};
}

}  // namespace

bool operator==(const Tile& a, const Tile& b) { return (a <=> b) == 0; }

std::strong_ordering operator<=>(const Tile& a, const Tile& b) {
  return std::bit_cast<TileFields>(a) <=> std::bit_cast<TileFields>(b);
}

cuda::KernelSource MaskAccess::source() const {
  return {
      {"attention/kernels/prepare.cuh"},
      instance("attention::summarize_mask", type_name(dtype.value_or(DType::bool8)), is_aligned)};
}

cuda::KernelSource PassKernel::source() const {
  const auto [header, job] = job_of(*this);
  const std::string variant =
      instance("attention::Variant", type_name(dtype), engine_of(*this), literal_of(tile),
               "attention::Pass{" + std::to_string(static_cast<int>(pass)) + "}",
               mask.dtype ? type_name(*mask.dtype) : "void", mask.is_aligned, results_are_packed);
  cuda::KernelSource kernel{
      {header}, instance("attention::attention_pass", job, variant), route == Route::wgmma};
  if (route == Route::wgmma) kernel.headers.push_back("attention/kernels/wgmma_engine.cuh");
  return kernel;
}

cuda::KernelSource SortKernel::source() {
  return {{"attention/kernels/prepare.cuh"}, instance("attention::sort_queries", kSortWarps)};
}

cuda::KernelSource ChunkJoinKernel::source() const {
  return {{"attention/kernels/join.cuh"}, instance("attention::join_chunks", type_name(dtype))};
}

}  // namespace samebits::detail::attention
