// Memory from the input's own library, which orders it on that library's stream.
#pragma once

#include <vector>

#include "array.hpp"
#include "gil.hpp"
#include "runtime/cuda/api.hpp"

namespace samebits::python {

inline nb::object to_tuple(const Dims& dims) {
  nb::object tuple = nb::steal(PyTuple_New(dims.size()));
  for (int i = 0; i < dims.size(); ++i) {
    PyTuple_SET_ITEM(tuple.ptr(), i, nb::int_(dims[i]).release().ptr());
  }
  return tuple;
}

/// Serves one call, on one stream. Callers check the size of an input before they allocate its
/// output, so that an input past the limits gives an error that names it.
class LibraryAllocator final : public Allocator {
 public:
  LibraryAllocator(nb::handle empty, nb::handle like, bool own_scratch)
      : empty_(empty), like_(like), own_scratch_(own_scratch) {}

  nb::object array(const Dims& shape, DType dtype) const {
    const Dims strides = contiguous_strides(shape, DType::uint8);
    return call_python(empty_, like_, to_tuple(shape), to_tuple(strides),
                       nb::int_(static_cast<int>(dtype)));
  }

  static MutableView view(nb::handle array, DType /*dtype*/) { return view_of(array); }

  void* allocate(std::size_t bytes, Stream stream) override {
    for (Block& block : blocks_) {
      if (block.is_free && block.bytes >= bytes) {
        block.is_free = false;
        return block.data;
      }
    }
    const WithGil gil;
    // During a graph capture torch reserves the scratch for the graph. CuPy's pool would hand it
    // out again while replays still write there, so a CuPy graph gets memory of its own.
    if (own_scratch_ || (nb::isinstance<Array>(like_) && detail::cuda::is_capturing(stream))) {
      auto owned = detail::cuda::take_scratch(bytes, view_of(like_).device.index, stream, nullptr);
      return blocks_.emplace_back(Block{owned.get(), bytes, {}, owned}).data;
    }
    const nb::object scratch = array({static_cast<std::int64_t>(bytes)}, DType::uint8);
    return blocks_.emplace_back(Block{view_of(scratch).data, bytes, scratch, {}}).data;
  }

  // Dropping an array needs the GIL, so the block stays, for the rest of the call to use again.
  void deallocate(void* memory, std::size_t /*bytes*/, Stream /*stream*/) noexcept override {
    for (Block& block : blocks_) block.is_free |= block.data == memory;
  }

  /// For an allocator that outlives its call. This needs the GIL.
  void drop_free_blocks() {
    std::erase_if(blocks_, [](const Block& block) { return block.is_free; });
  }

 private:
  struct Block {
    void* data;
    std::size_t bytes;
    nb::object array;
    std::shared_ptr<void> owned;
    bool is_free = false;
  };

  nb::handle empty_;
  nb::handle like_;
  bool own_scratch_;
  std::vector<Block> blocks_;
};

}  // namespace samebits::python
