#include "runtime/cuda/alarm.hpp"

#include <mutex>
#include <vector>

#include "runtime/cuda/calls.hpp"

namespace samebits::detail::cuda {
namespace {

struct Spare {
  std::mutex mutex;
  std::vector<Alarm::Signal*> signals;
};

Spare& spare() {
  static Spare& kept = *new Spare;  // other threads may still run when statics are destroyed
  return kept;
}

}  // namespace

Alarm::Alarm() {
  const std::lock_guard lock(spare().mutex);
  std::vector<Signal*>& signals = spare().signals;
  if (signals.empty()) {
    const BesideCaptures beside;
    void* signal = nullptr;
    check(cudaHostAlloc(&signal, sizeof(Signal), cudaHostAllocPortable | cudaHostAllocMapped),
          "allocate pinned memory");
    signals.push_back(static_cast<Signal*>(signal));
  }
  signal_ = signals.back();
  signals.pop_back();
  *signal_ = {};
}

Alarm::~Alarm() {
  const std::lock_guard lock(spare().mutex);
  spare().signals.push_back(signal_);
}

}  // namespace samebits::detail::cuda
