// The building blocks of every CPU reduction: reading inputs, folding them in the tree's order, and
// writing results.
#pragma once

#include <algorithm>
#include <bit>
#include <memory>

#include "core/axes.hpp"
#include "core/validation.hpp"
#include "ops/cpu/loops.hpp"

namespace samebits::detail::cpu {

/// How many lanes are converted or finished at a time.
inline constexpr int kRun = 256;
inline constexpr int kRunBytes = kRun * sizeof(Complex128);

/// The alignment of what one thread writes, so that threads share no cache line.
inline constexpr int kFalseSharingBytes = 128;

inline int at_most(int64_t count, int limit) {
  return static_cast<int>(std::min<int64_t>(count, limit));
}

/// `count` uninitialised buffers of one size, each aligned to a cache line.
class Buffers {
 public:
  Buffers(int64_t count, int64_t bytes)
      : pitch_(ceil_div(bytes, kLine) * kLine),
        memory_(new char[count * pitch_ + 2 * kLine]),
        first_(memory_.get() + kLine - reinterpret_cast<std::uintptr_t>(memory_.get()) % kLine) {}
  char* operator[](int64_t index) const { return first_ + index * pitch_; }

 private:
  static constexpr int kLine = 64;
  int64_t pitch_;
  std::unique_ptr<char[]> memory_;
  char* first_;
};

/// Presents an array's elements to the loops as contiguous accumulator values. They are read in
/// place where possible, and otherwise converted into a buffer.
class Values {
 public:
  Values(DType accumulator, Conversion conversion, const char* end)
      : read_(reader_for(accumulator, conversion)),
        bytes_(size_of(accumulator)),
        same_((conversion.stored == accumulator && !conversion.narrows()) ||
              (conversion.stored == DType::int64 && conversion.requested != DType::bool8 &&
               accumulator == DType::uint64)),
        end_(end) {}

  /// Whether these elements already are contiguous, aligned accumulator values.
  bool are_plain(const char* from, int64_t stride, int count) const {
    return same_ && (stride == bytes_ || count == 1) &&
           (reinterpret_cast<std::uintptr_t>(from) & (bytes_ - 1)) == 0;
  }

  /// Whether a loop may read them in place. It rounds `count` up to a multiple of `unit`, and must
  /// not read past the end of the array.
  bool are_in_place(const char* from, int64_t stride, int count, int unit = 2 * kGranule) const {
    return are_plain(from, stride, count) &&
           (count % unit == 0 || end_ - from >= (count + unit) * bytes_);
  }

  const char* at(const char* from, int64_t stride, int count, char* buffer,
                 int unit = 2 * kGranule) const {
    if (are_in_place(from, stride, count, unit)) return from;
    read_(from, stride, count, buffer);
    return buffer;
  }

  void read(const char* from, int64_t stride, int count, char* buffer) const {
    read_(from, stride, count, buffer);
  }

 private:
  Reader read_;
  int64_t bytes_;
  bool same_;
  const char* end_;
};

/// Calls `visitor` with a value of some type that is `bytes` wide, so that copies have a constant
/// size.
template <class Visitor>
void visit_type_of_size(unsigned bytes, Visitor visitor) {
  if (bytes == 1) visitor(std::uint8_t{});
  if (bytes == 2) visitor(std::uint16_t{});
  if (bytes == 4) visitor(uint32_t{});
  if (bytes == 8) visitor(uint64_t{});
  if (bytes == 16) visitor(Complex128{});
}

inline void write_run(const char* results, int bytes, int count, char* to, int64_t stride) {
  if (stride == bytes || count == 1) return void(std::memcpy(to, results, count * bytes));
  // It captures copies, so that the compiler knows that no store changes them.
  visit_type_of_size(bytes, [=](auto unit) {
    for (int i = 0; i < count; ++i)
      std::memcpy(to + i * stride, results + i * sizeof unit, sizeof unit);
  });
}

/// Finishes `lanes` states into outputs that are `stride` bytes apart.
inline void write_results(const LoopTable& loops, const Planes& states, int64_t lanes,
                          DType written, const Settings& how, char* to, int64_t stride) {
  const int bytes = size_of(written);
  const bool direct = stride == bytes && (reinterpret_cast<std::uintptr_t>(to) & (bytes - 1)) == 0;
  alignas(64) char results[kRunBytes];
  for (int64_t done = 0; done < lanes; done += kRun) {
    const int count = at_most(lanes - done, kRun);
    loops.finish(states + done, count, written, how, direct ? to + done * stride : results);
    if (!direct) write_run(results, bytes, count, to + done * stride, stride);
  }
}

/// Builds one tree for each lane, from subtrees of equal size that are pushed in order. It works
/// like a binary counter: the stack holds one finished subtree for each set bit of the number
/// pushed so far, and a carry is a join.
class alignas(kFalseSharingBytes) Subtrees {
 public:
  /// `per_block` is for inner_tree: that many subtrees make a block, and blocks join from left to
  /// right.
  Subtrees(const LoopTable& loops, int64_t max_count, int max_lanes,
           int64_t per_block = kMaxElements)
      : loops_(loops),
        per_block_(per_block),
        // An odd number of granules keeps the planes out of each other's cache sets.
        capacity_(whole_granules(max_lanes) | kGranule),
        stack_(std::bit_width<uint64_t>(max_count) + 2, capacity_ * loops.state_bytes) {}

  void start(int lanes) {
    lanes_ = lanes;
    depth_ = 0;
    count_ = 0;
  }

  /// Where the next subtree of each lane is to be written before `push`.
  Planes next() const { return level(depth_); }

  void push() {
    ++depth_;
    for (int carries = std::countr_one<uint64_t>(count_++); carries > 0; --carries) join_top();
    if (count_ < per_block_) return;
    // A block of inner_tree is whole: it joins the blocks before it, at the bottom of the stack.
    if (depth_ == 2) join_top();
    count_ = 0;
  }

  Planes total() {
    if (depth_ == 0) loops_.pad(level(depth_++), lanes_);
    while (depth_ > 1) join_top();
    return level(0);
  }

 private:
  Planes level(int depth) const { return {stack_[depth], capacity_}; }
  void join_top() {
    --depth_;
    loops_.join(level(depth_ - 1), level(depth_), lanes_);
  }

  const LoopTable& loops_;
  int64_t per_block_;
  int64_t capacity_;
  Buffers stack_;
  int lanes_ = 0;
  int depth_ = 0;
  int64_t count_ = 0;
};

/// Folds up to kStripRows rows of lanes that are `stride` bytes apart.
class StripFolder {
 public:
  StripFolder(const LoopTable& loops, const Values& values, const Settings& how)
      : loops_(loops),
        values_(values),
        how_(how),
        buffers_(kStripRows, (kRun + kGranule) * loops.value_bytes) {}

  void fold(const char* const* rows, int live, int64_t stride, int lanes, int64_t position,
            int64_t ahead, Planes to) const {
    const char* values[kStripRows];
    const char* highest = rows[0];
    std::uintptr_t bits = 0;
    for (int i = 0; i < kStripRows; ++i) {
      values[i] = rows[i < live ? i : 0];
      highest = std::max(highest, values[i]);
      bits |= reinterpret_cast<std::uintptr_t>(values[i]);
    }
    if ((bits & (loops_.value_bytes - 1)) == 0 &&
        values_.are_in_place(highest, stride, lanes, kGranule)) {
      return loops_.fold_strip(values, live, lanes, position, ahead, to, how_);
    }
    for (int done = 0; done < lanes; done += kRun) {
      const int count = at_most(lanes - done, kRun);

      for (int i = 0; i < live; ++i) {
        values[i] = values_.at(rows[i] + done * stride, stride, count, buffers_[i], kGranule);
      }
      std::fill(values + live, values + kStripRows, values[0]);
      // The loop prefetches relative to what it reads, which here may be a buffer. So the rows are
      // prefetched below instead.
      loops_.fold_strip(values, live, count, position, 0, to + done, how_);
      if (ahead != 0 && stride > 0 && stride <= loops_.value_bytes)
        prefetch_rows(rows, live, ahead + done * stride, count * stride);
    }
  }

 private:
  static void prefetch_rows(const char* const* rows, int live, int64_t offset, int64_t bytes) {
    for (int i = 0; i < live; ++i) {
      for (int64_t line = 0; line < bytes; line += 64)
        __builtin_prefetch(rows[i] + offset + line, 0, 2);
    }
  }

  const LoopTable& loops_;
  const Values& values_;
  const Settings& how_;
  Buffers buffers_;
};

}  // namespace samebits::detail::cpu
