// Device memory, from the caller's allocator or else from the library's pool.
#pragma once

#include <memory>

#include "samebits/samebits.hpp"

namespace samebits::detail {

/// Memory that outlives its call, and that any stream may read. Dropping it does not wait for the
/// GPU: it goes back to its allocator in the order of the work that still reads it.
struct LastingMemory {
  void* data = nullptr;
  /// Whether its allocator knows of the work on the stream that it was taken on.
  bool stream_ordered = true;

  virtual ~LastingMemory() = default;
  /// Call this after queueing work that uses the memory. Work in a graph is not followed.
  virtual void used_on(Stream /*stream*/) {}
  /// Whether work that its allocator does not know of may still use it.
  virtual bool is_busy() { return false; }
};

namespace cuda {

// In both, `allocator` may be null, and no bytes give a null address.

/// Memory that is freed in stream order.
std::shared_ptr<void> take_scratch(std::size_t bytes, int device, Stream stream,
                                   Allocator* allocator);
std::shared_ptr<LastingMemory> take_lasting(std::size_t bytes, int device, Stream stream,
                                            Allocator* allocator);

}  // namespace cuda
}  // namespace samebits::detail
