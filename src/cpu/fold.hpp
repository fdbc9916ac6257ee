// The pieces that every CPU reduction is made of.
#pragma once

#include <algorithm>
#include <bit>
#include <cfenv>
#include <memory>

#include "ops/convert.hpp"

namespace samebits::detail::cpu {

inline constexpr int kRun = 256;  // elements converted at a time; a power of two

inline int run_of(int64_t left) { return static_cast<int>(std::min<int64_t>(left, kRun)); }

// Round to nearest with subnormals kept, whatever the calling thread has set.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

template <class Value>
using Reader = void (*)(const char* from, int64_t stride, int count, Value* to);

template <class Value>
Reader<Value> reader_for(Conversion conversion) {
  Reader<Value> reader = nullptr;
  visit_conversion<Value>(conversion, [&]<class Stored, class Through>(Stored, Through) {
    reader = [](const char* from, int64_t stride, int count, Value* to) {
      for (int i = 0; i < count; ++i) {
        Stored element;
        std::memcpy(&element, from + i * stride, sizeof element);
        to[i] = convert<Value>(convert<Through>(element));
      }
    };
  });
  return reader;
}

// Folds `lanes` sequences side by side. Each arrives as subtrees of one size, in order; a
// stack holds one finished subtree for each set bit of their count.
template <class Op>
class Subtrees {
 public:
  using State = typename Op::State;

  /// After each `per_block` subtrees, their tree joins those before it from left to right.
  Subtrees(int64_t per_block, int64_t max_count, int max_lanes)
      : per_block_(per_block),
        pitch_(max_lanes),
        stack_(new State[(std::bit_width<uint64_t>(max_count) + 2) * max_lanes]) {}

  void start(int lanes) {
    lanes_ = lanes;
    depth_ = 0;
    count_ = 0;
  }

  /// Where the next subtree of each lane is to be written before `push`.
  State* next() { return &stack_[depth_ * pitch_]; }

  void push() {
    ++depth_;
    for (int carries = std::countr_one<uint64_t>(count_++); carries > 0; --carries) join_top();
    if (count_ < per_block_) return;
    // A block of inner_tree is whole: it joins the blocks before it, at the bottom of the stack.
    if (depth_ == 2) join_top();
    count_ = 0;
  }

  const State* total() {
    if (depth_ == 0) std::fill_n(next(), lanes_, Op::identity());
    while (depth_ > 1) join_top();
    return stack_.get();
  }

 private:
  void join_top() {
    --depth_;
    const State* right = next();
    State* left = next() - pitch_;
    for (int lane = 0; lane < lanes_; ++lane) left[lane] = Op::join(left[lane], right[lane]);
  }

  int64_t per_block_;
  int64_t pitch_;
  std::unique_ptr<State[]> stack_;
  int lanes_ = 0;
  int depth_ = 0;
  int64_t count_ = 0;
};

}  // namespace samebits::detail::cpu
