// Mapped host memory, by which a kernel reports bad input without a copy in the stream.
#pragma once

#include <cstdint>

#include "samebits/samebits.hpp"

namespace samebits::detail::cuda {

/// Borrows a cleared flag and value that a kernel can set. Freeing such memory waits for the GPU
/// and breaks graph captures, so it is kept for other calls until the process ends.
class Alarm {
 public:
  Alarm();
  Alarm(const Alarm&) = delete;
  ~Alarm();  // NOLINT(performance-trivially-destructible): it is only so without CUDA

  int* word() const { return &signal_->word; }
  std::int64_t* value() const { return &signal_->value; }
  /// A kernel sets this once the others are final, for `wait`.
  int* finished() const { return &signal_->finished; }

  /// Returns when `finished` is set, or the stream is idle or has failed. Unlike an event, that
  /// lets the stream's kernels overlap their launches.
  void wait(Stream stream) const noexcept;

  struct Signal {
    int word;
    int finished;
    std::int64_t value;
  };

 private:
  Signal* signal_ = nullptr;
};

}  // namespace samebits::detail::cuda
