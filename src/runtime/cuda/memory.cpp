#include "runtime/cuda/memory.hpp"

#include <map>
#include <mutex>
#include <optional>

#include "runtime/cuda/calls.hpp"
#include "runtime/cuda/device.hpp"

namespace samebits::detail::cuda {
namespace {

// The default pool gives its memory back at every synchronisation; this one keeps some.
class Pool final : public Allocator {
 public:
  explicit Pool(int device) {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, device};
    uint64_t kept_bytes = 64 << 20;
    const BesideCaptures beside;
    check(cudaMemPoolCreate(&pool_, &properties), "create a memory pool");
    check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &kept_bytes),
          "create a memory pool");
  }

  void* allocate(std::size_t bytes, Stream stream) override {
    const BesideCaptures beside;
    void* memory = nullptr;
    check(cudaMallocFromPoolAsync(&memory, bytes, pool_, stream), "allocate scratch");
    return memory;
  }
  void deallocate(void* memory, std::size_t /*bytes*/, Stream stream) noexcept override {
    const BesideCaptures beside;
    cudaFreeAsync(memory, stream);
  }

 private:
  cudaMemPool_t pool_ = nullptr;
};

Allocator& pool_of(int device) {
  static std::mutex mutex;
  // Never destroyed, since other threads may still run when statics are.
  static auto& pools = *new std::map<int, Pool>;
  const std::lock_guard lock(mutex);
  return pools.try_emplace(device, device).first->second;
}

// Runs `release` on a device, from a destructor. After a fault of the GPU, or while the process
// ends, no device can be selected, and the allocator still hears of its memory.
template <class Release>
void release_on(int device, Release release) noexcept {
  std::optional<OnDevice> current;
  try {
    current.emplace(device);
  } catch (...) {  // NOLINT(bugprone-empty-catch)
  }
  release();
}

void* allocate(std::size_t bytes, int device, Stream stream, Allocator& allocator) {
  const OnDevice current(device);
  void* memory = allocator.allocate(bytes, stream);
  if (memory == nullptr) throw std::bad_alloc();
  if (reinterpret_cast<std::uintptr_t>(memory) % kPackBytes != 0) {
    allocator.deallocate(memory, bytes, stream);
    throw std::invalid_argument("the allocator returned memory that is not aligned to 16 bytes");
  }
  return memory;
}

// Keeps an event for the last use on each stream that the allocator does not know of.
class FollowedMemory final : public LastingMemory {
 public:
  FollowedMemory(std::size_t bytes, int device, Stream stream, Allocator* allocator)
      : bytes_(bytes),
        device_(device),
        home_(stream),
        is_pooled_(allocator == nullptr),
        allocator_(is_pooled_ ? pool_of(device) : *allocator) {
    // The pool frees on a stream of its own, so that the caller's may be gone or capturing by then.
    stream_ordered = allocator != nullptr && stream != cudaStreamPerThread;
    data = allocate(bytes, device, stream, allocator_);
  }
  FollowedMemory(const FollowedMemory&) = delete;

  ~FollowedMemory() override {
    release_on(device_, [&] {
      const BesideCaptures beside;
      forget_finished_uses();
      if (!is_pooled_) return free_after_uses(allocator_, home_);
      cudaStream_t own = nullptr;
      if (cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking) != cudaSuccess) return;
      free_after_uses(allocator_, own);
      cudaStreamDestroy(own);
    });
  }

  void used_on(Stream stream) override {
    if (stream_ordered && stream == home_) return;
    const OnDevice current(device_);
    if (is_capturing(stream)) return;
    unsigned long long id = 0;  // a new stream may get an old one's address, but not its id
    check(cudaStreamGetId(stream, &id), "identify the stream");
    const std::lock_guard lock(mutex_);
    if (const auto use = uses_.find(id); use != uses_.end()) {
      return check(cudaEventRecord(use->second.get(), stream), "record an event");
    }
    forget_finished_uses();
    uses_[id] = record_event(stream);
  }

  bool is_busy() override {
    const std::lock_guard lock(mutex_);
    forget_finished_uses();
    return !uses_.empty();
  }

 private:
  void forget_finished_uses() {
    const BesideCaptures beside;
    std::erase_if(uses_, [](const auto& use) {
      return cudaEventQuery(use.second.get()) != cudaErrorNotReady;
    });
  }

  void free_after_uses(Allocator& allocator, Stream stream) const {
    for (const auto& [id, event] : uses_) {
      // A stream that is capturing cannot wait for work outside its graph. Only the host can.
      cudaStreamCaptureStatus capture{};
      const bool can_wait = cudaStreamIsCapturing(stream, &capture) == cudaSuccess &&
                            capture == cudaStreamCaptureStatusNone;
      can_wait ? cudaStreamWaitEvent(stream, event.get()) : cudaEventSynchronize(event.get());
    }
    allocator.deallocate(data, bytes_, stream);
  }

  std::size_t bytes_;
  int device_;
  Stream home_;
  bool is_pooled_;
  Allocator& allocator_;
  std::mutex mutex_;
  std::map<unsigned long long, Event> uses_;
};

// What is taken during a capture belongs to the graph, which orders its uses.
struct CapturedMemory final : LastingMemory {
  explicit CapturedMemory(std::shared_ptr<void> taken) : scratch(std::move(taken)) {
    data = scratch.get();
  }
  std::shared_ptr<void> scratch;
};

}  // namespace

std::shared_ptr<void> take_scratch(std::size_t bytes, int device, Stream stream,
                                   Allocator* allocator) {
  if (bytes == 0) return nullptr;
  gpu_at(device);  // which refuses a device that does not exist
  if (allocator == nullptr) allocator = &pool_of(device);
  return {allocate(bytes, device, stream, *allocator), [=](void* memory) {
            release_on(device, [&] { allocator->deallocate(memory, bytes, stream); });
          }};
}

std::shared_ptr<LastingMemory> take_lasting(std::size_t bytes, int device, Stream stream,
                                            Allocator* allocator) {
  if (bytes == 0) return std::make_shared<LastingMemory>();
  gpu_at(device);
  const OnDevice current(device);
  if (is_capturing(stream)) {
    return std::make_shared<CapturedMemory>(take_scratch(bytes, device, stream, allocator));
  }
  return std::make_shared<FollowedMemory>(bytes, device, stream, allocator);
}

}  // namespace samebits::detail::cuda
