// Reductions of an axis that is cut into shards. docs/sharding.md is their manual.
#pragma once

#include <memory>
#include <span>

#include "samebits/samebits.hpp"

namespace samebits {

namespace detail {
struct Part;
struct LastingMemory;
}  // namespace detail

/// The states of the subtrees that cover some shards, on their device. Copies share that memory.
/// On a GPU it is ordered on the stream that made it. An allocator must outlive it, and then so
/// must that stream.
class Partial {
 public:
  /// `shard` holds the positions from `offset` on along `axis`. Order::exact ignores `offset`.
  Partial(Reduction reduction, const View& shard, std::int64_t axis, std::int64_t offset,
          const Options& options = {});
  /// Merges parts, in any order. They must not overlap; a gap may wait for a later merge.
  explicit Partial(std::span<const Partial> parts, Stream stream = nullptr,
                   Allocator* allocator = nullptr);

  /// Writes what the unsharded call would. The shards must start at 0 and leave no gap.
  void result(const MutableView& out, Stream stream = nullptr) const;
  void result(const MutableView& first, const MutableView& second, Stream stream = nullptr) const;

  std::size_t state_bytes() const;

 private:
  std::shared_ptr<const detail::Part> part_;
  std::shared_ptr<detail::LastingMemory> states_;
  Device device_;
};

inline Partial partial(Reduction reduction, const View& shard, std::int64_t axis,
                       std::int64_t offset, const Options& options = {}) {
  return {reduction, shard, axis, offset, options};
}
inline Partial merge(std::span<const Partial> parts, Stream stream = nullptr,
                     Allocator* allocator = nullptr) {
  return Partial(parts, stream, allocator);
}

}  // namespace samebits
