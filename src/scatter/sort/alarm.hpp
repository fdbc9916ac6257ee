// A flag in mapped host memory, by which a kernel reports a bad index without a copy in the stream.
#pragma once

#include <mutex>
#include <vector>

#include "runtime/cuda/calls.hpp"

namespace samebits::detail::cuda {

/// Borrows a cleared word of host memory that a kernel can set. Freeing such memory waits for the
/// GPU and breaks graph captures, so the words are kept for other calls until the process ends.
class Alarm {
 public:
  Alarm() {
    const std::lock_guard lock(spare().mutex);
    std::vector<int*>& words = spare().words;
    if (words.empty()) {
      const BesideCaptures beside;
      void* word = nullptr;
      check(cudaHostAlloc(&word, sizeof(int), cudaHostAllocPortable | cudaHostAllocMapped),
            "allocate pinned memory");
      words.push_back(static_cast<int*>(word));
    }
    word_ = words.back();
    words.pop_back();
    *word_ = 0;
  }
  Alarm(const Alarm&) = delete;
  ~Alarm() {
    const std::lock_guard lock(spare().mutex);
    spare().words.push_back(word_);
  }

  int* word() const { return word_; }

 private:
  struct Spare {
    std::mutex mutex;
    std::vector<int*> words;
  };
  static Spare& spare() {
    static Spare& kept = *new Spare;  // other threads may still run when statics are destroyed
    return kept;
  }

  int* word_;
};

}  // namespace samebits::detail::cuda
