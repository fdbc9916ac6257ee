// Stands in for gpu.cu in a build without CUDA.
#include "runtime/cuda/absent.hpp"

#include "scatter/sort/gpu.hpp"

namespace samebits::detail::cuda {

Groups group(const GroupProblem&, const GroupOptions&, const void*,
             const std::function<void(const Groups&)>&) {
  refuse_gpu();
}
std::shared_ptr<void> check_index(const GroupProblem&, const GroupOptions&) { refuse_gpu(); }
Groups plan(const Index&, int /*device*/, const GroupOptions&) { refuse_gpu(); }
void check_indices(int /*device*/) { refuse_gpu(); }

}  // namespace samebits::detail::cuda
