// For the files that stand in for GPU code in a build without CUDA.
#pragma once

namespace samebits::detail::cuda {

[[noreturn]] void refuse_gpu();

}  // namespace samebits::detail::cuda
