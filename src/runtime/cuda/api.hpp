// All that a capability needs of CUDA. It includes no CUDA header, and a build without CUDA gets
// absent.cpp in its place.
#pragma once

#include <limits>
#include <map>

#include "runtime/cuda/memory.hpp"
#include "runtime/cuda/source.hpp"
#include "runtime/kernels/hardware.hpp"
#include "runtime/kernels/tensor_map.hpp"

namespace samebits::detail {

/// What a planner needs to know of a GPU.
struct GpuLimits {
  int multiprocessors;
  int cluster_blocks;                    // 1 without clusters
  int shared_bytes = 0;                  // for one of two blocks on a multiprocessor
  int most_shared_bytes = shared_bytes;  // for a block that is alone there
  int architecture = 0;                  // 90 for sm_90
};

/// Throws past the GPU's limit.
inline int64_t checked_blocks(int64_t blocks) {
  if (blocks >= std::numeric_limits<int>::max()) {
    throw std::invalid_argument("the input needs more than the GPU's limit of 2^31 blocks");
  }
  return blocks;
}

namespace cuda {

// Both answer for the stream's context, which may hold only a part of the GPU.
int multiprocessors(int device, Stream stream);
GpuLimits limits(int device, Stream stream);

/// Lives until the process ends.
struct Kernel;

/// From this process's memory, else from the disk cache, else from the compiler.
const Kernel& load_kernel(const KernelSource& source, int device);

/// The same for a small `key` with an order and a `source()`. Once a thread has seen the key, this
/// builds no text and takes no lock.
template <class Key>
const Kernel& kernel_for(const Key& key, int device) {
  thread_local std::map<std::pair<int, Key>, const Kernel*> seen;
  const Kernel*& kernel = seen[{device, key}];
  if (kernel == nullptr) kernel = &load_kernel(key.source(), device);
  return *kernel;
}

struct Launch {
  int64_t blocks;
  int threads_x;
  int threads_y = 1;
  int shared_bytes = 0;
  int cluster_blocks = 1;
  int block_rows = 1;
};

/// Queues a kernel that takes one argument and starts with `begin_pass`. No blocks is no work.
void enqueue(const Kernel& kernel, const Launch& launch, const void* argument, Stream stream);

/// Runs such a kernel on a stream of its own, and waits for it. Graph captures are not disturbed.
void run_now(const Kernel& kernel, const Launch& launch, const void* argument);

/// An array of 16-bit elements as TMA sees it, with its contiguous axis first. The address and the
/// other strides, in bytes, are multiples of 16.
struct BoxedArray {
  const void* data;
  Box box;
  int rank;
  uint64_t extents[kMaxTensorRank], strides[kMaxTensorRank];
};
TensorMap tensor_map(const BoxedArray& array, int device);

void copy(void* to, const void* from, std::size_t bytes, int device, Stream stream);
void clear(void* memory, std::size_t bytes, int device, Stream stream);
bool is_capturing(Stream stream);
void synchronize(int device, Stream stream);

/// Puts a kernel into the disk cache, which needs no GPU. `architecture` is 90 for sm_90. Throws if
/// the cache cannot be written.
void precompile(const KernelSource& source, int architecture);
int architecture_of(int device);

/// Folders whose `nvidia` package or `lib` may hold NVRTC. They are searched before the toolkit.
void add_compiler_folder(const std::string& folder);

}  // namespace cuda

}  // namespace samebits::detail
