// Stands in for the CUDA runtime in a build without it.
#include "runtime/cuda/absent.hpp"

#include "runtime/cuda/alarm.hpp"
#include "runtime/cuda/api.hpp"

namespace samebits {

bool built_with_cuda() { return false; }

namespace detail::cuda {

void refuse_gpu() { throw CudaError("the input is on a GPU, but samebits was built without CUDA"); }

Alarm::Alarm() { refuse_gpu(); }
Alarm::~Alarm() = default;
int multiprocessors(int /*device*/, Stream) { refuse_gpu(); }
GpuLimits limits(int /*device*/, Stream) { refuse_gpu(); }
const Kernel& load_kernel(const KernelSource&, int /*device*/) { refuse_gpu(); }
void enqueue(const Kernel&, const Launch&, const void*, Stream) { refuse_gpu(); }
void run_now(const Kernel&, const Launch&, const void*) { refuse_gpu(); }
TensorMap tensor_map(const BoxedArray&, int /*device*/) { refuse_gpu(); }
void copy(void*, const void*, std::size_t, int /*device*/, Stream) { refuse_gpu(); }
void clear(void*, std::size_t, int /*device*/, Stream) { refuse_gpu(); }
bool is_capturing(Stream) { refuse_gpu(); }
void synchronize(int /*device*/, Stream) { refuse_gpu(); }
std::shared_ptr<void> take_scratch(std::size_t, int, Stream, Allocator*) { refuse_gpu(); }
std::shared_ptr<LastingMemory> take_lasting(std::size_t, int, Stream, Allocator*) { refuse_gpu(); }
int architecture_of(int /*device*/) { refuse_gpu(); }
void precompile(const KernelSource&, int /*architecture*/) {
  throw CudaError("samebits was built without CUDA, so it has no kernels to compile");
}
void add_compiler_folder(const std::string& /*folder*/) {}

}  // namespace detail::cuda
}  // namespace samebits
