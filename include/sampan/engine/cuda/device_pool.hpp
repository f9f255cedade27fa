// The pool of one GPU's memory.
#pragma once

#include <algorithm>
#include <memory>
#include <sampan/core/block_cache.hpp>
#include <sampan/core/memory.hpp>
#include <sampan/engine/cuda/status.hpp>
#include <unordered_map>
#include <utility>
#include <vector>

namespace sampan::detail::nvidia {

/// The blocks whose addresses a captured graph holds. Nothing else may use them for as long as it can be replayed.
struct Reservation {
  BlockCache reusable;                                 ///< allocated and freed by the captured step
  std::vector<std::pair<void*, std::size_t>> retired;  ///< freed too, but the graph may read or write them at any point
};

/// All of a GPU's work is on one stream, so a freed block can be handed out again at once: whatever uses it next runs
/// after whatever used it last. The caller holds the GPU's lock, and has made it current for `allocate` and `trim`.
class DevicePool {
 public:
  DevicePool(int ordinal, cudaStream_t stream) : ordinal_(ordinal), stream_(stream) {}

  void* allocate(std::size_t bytes) {
    const std::size_t capacity = capacity_for(bytes);
    if (capacity == 0) refuse(bytes);
    void* block = capturing_ != nullptr ? capturing_->reusable.take(capacity) : nullptr;
    if (block == nullptr) {
      block = cache_.take(capacity);
      if (block == nullptr) block = allocate_fresh(bytes, capacity);
      usage_.in_use += capacity;
      usage_.peak = std::max(usage_.peak, usage_.in_use);
    }
    if (capturing_ != nullptr) reserved_[block] = capturing_;
    return block;
  }

  void release(void* block, std::size_t bytes) noexcept {
    const std::size_t capacity = capacity_for(bytes);
    const auto found = reserved_.find(block);
    Reservation* const owner = found != reserved_.end() ? found->second : capturing_;
    if (owner == nullptr) return recycle(block, capacity);
    const bool made_by_this_capture = found != reserved_.end() && owner == capturing_;
    if (found != reserved_.end()) reserved_.erase(found);
    if (made_by_this_capture && owner->reusable.keep(block, capacity)) return;
    try {
      owner->retired.emplace_back(block, capacity);
    } catch (const std::bad_alloc&) {
      return;  // losing the block is safer than reusing it
    }
  }

  /// From now on, until it is called with null, blocks go to `reservation`.
  void reserve_for(Reservation* reservation) { capturing_ = reservation; }

  /// Whether tensors hold a block that was allocated for `reservation` and is not among `expected`.
  bool holds_other_than(const Reservation& reservation, const std::vector<void*>& expected) const {
    return std::any_of(reserved_.begin(), reserved_.end(), [&](const auto& entry) {
      return entry.second == &reservation && std::find(expected.begin(), expected.end(), entry.first) == expected.end();
    });
  }

  /// The graph is gone.
  void cancel(Reservation& reservation) noexcept {
    std::erase_if(reserved_, [&](const auto& entry) { return entry.second == &reservation; });
    reservation.reusable.evict_down_to(0, [&](void* block, std::size_t capacity) { recycle(block, capacity); });
    for (const auto& [block, capacity] : reservation.retired) recycle(block, capacity);
    reservation.retired.clear();
  }

  MemoryUsage usage() {
    usage_.cached = cache_.bytes();
    return usage_;
  }
  void trim() {
    evict_down_to(0);
    usage_.peak = usage_.in_use;
  }

  [[noreturn]] void refuse(std::size_t bytes) const {
    std::size_t unused = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&unused, &total), "cudaMemGetInfo");
    fail<OutOfMemory>("cuda:", ordinal_, ": cannot allocate ", bytes, " bytes while tensors hold ", usage_.in_use,
                      " bytes; ", unused, " of the GPU's ", total, " bytes are free. Try a smaller batch");
  }

 private:
  // cudaMalloc aligns to 256 bytes and hands out no less than 512, so finer classes would only lower the reuse.
  static std::size_t capacity_for(std::size_t bytes) {
    return BlockCache::capacity_for(std::max<std::size_t>(bytes, 512));
  }

  void recycle(void* block, std::size_t capacity) noexcept {
    usage_.in_use -= capacity;
    if (cache_.keep(block, capacity) || capturing_ != nullptr) return;
    tolerate(cudaStreamSynchronize(stream_));
    tolerate(cudaFree(block));
  }

  /// Queued kernels may still use cached blocks, and cudaFree does not promise to wait. A capture cannot.
  void evict_down_to(std::size_t allowance) {
    if (capturing_ != nullptr || cache_.bytes() <= allowance) return;
    check(cudaStreamSynchronize(stream_), "cudaStreamSynchronize");
    cache_.evict_down_to(allowance, [](void* block, std::size_t /*capacity*/) { check(cudaFree(block), "cudaFree"); });
  }

  void* allocate_fresh(std::size_t bytes, std::size_t capacity) {
    evict_down_to(BlockCache::allowance_for(usage_.peak));
    void* block = try_device_memory(capacity);
    if (block == nullptr) {
      evict_down_to(0);
      block = try_device_memory(capacity);
    }
    if (block == nullptr) refuse(bytes);
    ++usage_.system_allocations;
    return block;
  }

  int ordinal_;
  cudaStream_t stream_;
  BlockCache cache_;
  MemoryUsage usage_;
  Reservation* capturing_ = nullptr;
  std::unordered_map<void*, Reservation*> reserved_;  ///< blocks of a graph that tensors still hold
};

}  // namespace sampan::detail::nvidia
