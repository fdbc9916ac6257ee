// Implements Partial, and sends each of its steps to the back end of its device.
#include "shard/api.hpp"

#include "exact/api.hpp"
#include "ops/recipes.hpp"
#include "runtime/cuda/memory.hpp"
#include "samebits/partial.hpp"
#include "shard/cpu.hpp"
#include "shard/gpu.hpp"

namespace samebits {
namespace detail {
namespace {

struct HostMemory final : LastingMemory {
  explicit HostMemory(int64_t size) : bytes(new char[size]) { data = bytes.get(); }
  std::unique_ptr<char[]> bytes;
};

std::shared_ptr<LastingMemory> take_states(int64_t bytes, Device device, Stream stream,
                                           Allocator* allocator) {
  if (is_cpu(device)) return std::make_shared<HostMemory>(bytes);
  return cuda::take_lasting(bytes, device.index, stream, allocator);
}

void fold_exactly(const Shard& shard, char* states, Stream stream, Allocator* allocator) {
  Problem whole = shard.problem;
  if (shard.peak) exact::start_states(*shard.peak, whole.conversion.requested, states, stream);
  whole.output = states + shard.first_output;
  exact::reduce(whole, stream, allocator);
}

void merge_exactly(const Part& part, const Merge& all, char* states, const exact::Queue& queue) {
  std::vector<const char*> parts;
  parts.reserve(all.spans.size());
  for (const HeldSpan& span : all.spans) parts.push_back(span.states);
  exact::merge_states(recipe_for(part.task.reduction).family, part.task.requested(),
                      part.piece_bytes / part.operation.state_bytes, parts, states, queue);
}

}  // namespace

void fold_shard(const Shard& shard, char* states, Stream stream, Allocator* allocator) {
  if (shard.part.bytes == 0) return;
  if (shard.problem.exact) return fold_exactly(shard, states, stream, allocator);
  is_cpu(shard.problem.device) ? cpu::fold_shard(shard, states)
                               : cuda::fold_shard(shard, states, stream, allocator);
}

void run_merges(const Part& part, const std::vector<Merge>& merges, char* states, Device device,
                Stream stream, Allocator* allocator) {
  if (part.bytes == 0) return;
  if (part.task.is_exact()) return merge_exactly(part, merges[0], states, {device, stream});
  for (const auto& [spans, offset] : merges) {
    is_cpu(device)
        ? cpu::merge_spans(part, spans, states + offset)
        : cuda::merge_spans(part, spans, states + offset, device.index, stream, allocator);
  }
}

void run_finishings(const std::vector<Problem>& finishings, Stream stream) {
  for (const Problem& problem : finishings) {
    if (problem.exact) {
      exact::finish_states(problem, stream);
    } else {
      is_cpu(problem.device) ? cpu::finish_part(problem) : cuda::finish_part(problem, stream);
    }
  }
}

}  // namespace detail

using namespace detail;

Partial::Partial(Reduction reduction, const View& shard, std::int64_t axis, std::int64_t offset,
                 const Options& options)
    : device_(shard.device) {
  const Shard checked = make_shard(reduction, shard, axis, offset, options);
  part_ = std::make_shared<Part>(checked.part);
  states_ = take_states(part_->bytes, device_, options.stream, options.allocator);
  fold_shard(checked, static_cast<char*>(states_->data), options.stream, options.allocator);
  states_->used_on(options.stream);
}

Partial::Partial(std::span<const Partial> parts, Stream stream, Allocator* allocator) {
  std::vector<HeldPart> held;
  for (const Partial& part : parts)
    held.push_back({part.part_.get(), static_cast<const char*>(part.states_->data), part.device_});
  const auto [merged, merges] = make_merges(held);
  device_ = parts[0].device_;
  part_ = std::make_shared<Part>(merged);
  states_ = take_states(part_->bytes, device_, stream, allocator);
  run_merges(merged, merges, static_cast<char*>(states_->data), device_, stream, allocator);
  states_->used_on(stream);
  for (const Partial& part : parts) part.states_->used_on(stream);
}

void Partial::result(const MutableView& out, Stream stream) const {
  run_finishings(
      make_finishings({part_.get(), static_cast<const char*>(states_->data), device_}, out, {}),
      stream);
  states_->used_on(stream);
}

void Partial::result(const MutableView& first, const MutableView& second, Stream stream) const {
  run_finishings(make_finishings({part_.get(), static_cast<const char*>(states_->data), device_},
                                 first, second),
                 stream);
  states_->used_on(stream);
}

std::size_t Partial::state_bytes() const { return part_->bytes; }

}  // namespace samebits
