// Describes arrays to the tensor memory accelerator.
#include "runtime/cuda/driver.hpp"

namespace samebits::detail::cuda {

TensorMap tensor_map(const BoxedArray& array, int device) {
  const auto [line_bytes, lines] = array.box;
  const cuuint32_t box[kMaxTensorRank] = {static_cast<cuuint32_t>(line_bytes / 2),
                                          static_cast<cuuint32_t>(lines), 1, 1, 1};
  const cuuint32_t steps[kMaxTensorRank] = {1, 1, 1, 1, 1};
  const CUtensorMapSwizzle swizzle = line_bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
                                     : line_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                                        : CU_TENSOR_MAP_SWIZZLE_32B;
  const InContext current(device);
  TensorMap map;
  check(driver().cuTensorMapEncodeTiled(
            reinterpret_cast<CUtensorMap*>(&map), CU_TENSOR_MAP_DATA_TYPE_UINT16, array.rank,
            const_cast<void*>(array.data), array.extents, array.strides + 1, box, steps,
            CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
            CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "describe an array to TMA");
  return map;
}

}  // namespace samebits::detail::cuda
