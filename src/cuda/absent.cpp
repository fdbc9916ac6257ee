// Stands in for the CUDA back end in a build without it.
#include "cuda/groups.hpp"
#include "cuda/launch.hpp"
#include "cuda/parts.hpp"

namespace samebits {

bool built_with_cuda() { return false; }

namespace detail::cuda {
namespace {

[[noreturn]] void refuse() {
  throw CudaError("the input is on a GPU, but samebits was built without CUDA");
}

}  // namespace

GpuLimits limits(int /*device*/, Stream) { refuse(); }
void launch(const Problem&, const Plan&, Stream, Allocator*) { refuse(); }
void normalize(const Scaling&, Stream, Allocator*, const Forced&) { refuse(); }
Groups group(const GroupProblem&, const GroupOptions&, const void*) { refuse(); }
std::shared_ptr<void> check_index(const GroupProblem&, const GroupOptions&) { refuse(); }
Groups plan(const Index&, int /*device*/, const GroupOptions&) { refuse(); }
void reduce_groups(const GroupProblem&, const Groups&, const GroupOptions&) { refuse(); }
void fold_shard(const Shard&, char*, Stream, Allocator*) { refuse(); }
void merge_spans(const Part&, const std::vector<HeldSpan>&, char*, int, Stream, Allocator*) {
  refuse();
}
void finish_part(const Problem&, Stream) { refuse(); }
std::shared_ptr<void> take_scratch(std::size_t, int, Stream, Allocator*) { refuse(); }
std::shared_ptr<LastingMemory> take_lasting(std::size_t, int, Stream, Allocator*) { refuse(); }
bool is_capturing(Stream) { refuse(); }
void check_indices(int /*device*/) { refuse(); }
void synchronize(int /*device*/, Stream) { refuse(); }

}  // namespace detail::cuda
}  // namespace samebits
