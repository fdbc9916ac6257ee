// Mapped host memory, by which a kernel reports bad input without a copy in the stream.
#pragma once

#include <cstdint>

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

  struct Signal {
    int word;
    std::int64_t value;
  };

 private:
  Signal* signal_ = nullptr;
};

}  // namespace samebits::detail::cuda
