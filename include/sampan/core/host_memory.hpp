// The pool of host buffers.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <sampan/core/block_cache.hpp>
#include <sampan/core/error.hpp>
#include <sampan/core/memory.hpp>

#if defined(__linux__)
#include <sys/mman.h>
#endif
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#endif

namespace sampan::detail {

/// Keeps freed blocks, so that a steady training step neither reaches the system's allocator nor pays for fresh pages.
class SAMPAN_VISIBLE HostMemory final : public Memory {
 public:
  ~HostMemory() override { evict_down_to(0); }

  void* allocate(std::size_t bytes) override {
    const std::size_t capacity = BlockCache::capacity_for(bytes);
    const std::lock_guard lock(mutex_);
    if (capacity == 0) refuse(bytes);
    void* block = cache_.take(capacity);
    if (block == nullptr) block = allocate_fresh(bytes, capacity);
    usage_.in_use += capacity;
    usage_.peak = std::max(usage_.peak, usage_.in_use);
    expose(block, bytes, capacity);
    return block;
  }

  void release(void* block, std::size_t bytes) noexcept override {
    const std::size_t capacity = BlockCache::capacity_for(bytes);
    expose(block, 0, capacity);
    const std::lock_guard lock(mutex_);
    usage_.in_use -= capacity;
    if (!cache_.keep(block, capacity)) std::free(block);
  }

  void upload(void* block, const void* host, std::size_t bytes) override { copy(block, host, bytes); }
  void download(void* host, const void* block, std::size_t bytes) override { copy(host, block, bytes); }
  void copy(void* to, const void* from, std::size_t bytes) override {
    if (bytes > 0) std::memmove(to, from, bytes);
  }
  void zero(void* block, std::size_t bytes) override {
    if (bytes > 0) std::memset(block, 0, bytes);
  }

  MemoryUsage usage() override {
    const std::lock_guard lock(mutex_);
    usage_.cached = cache_.bytes();
    return usage_;
  }
  void trim() override {
    const std::lock_guard lock(mutex_);
    evict_down_to(0);
    usage_.peak = usage_.in_use;
  }

  bool is_host() const override { return true; }
  int ordinal() const override { return 0; }
  std::string name() const override { return "cpu"; }

 private:
  static constexpr std::size_t cache_line = 64;
  static constexpr std::size_t huge_page = std::size_t{2} << 20;

  SAMPAN_NOINLINE void* allocate_fresh(std::size_t bytes, std::size_t capacity) {
    evict_down_to(BlockCache::allowance_for(usage_.peak));
    void* block = ask_system(capacity);
    if (block == nullptr) {
      evict_down_to(0);
      block = ask_system(capacity);
    }
    if (block == nullptr) refuse(bytes);
    ++usage_.system_allocations;
    return block;
  }

  [[noreturn]] void refuse(std::size_t bytes) const {
    fail<OutOfMemory>("cpu: cannot allocate ", bytes, " bytes while tensors hold ", usage_.in_use,
                      " bytes; try a smaller batch");
  }

  static void* ask_system(std::size_t capacity) {
    void* block = nullptr;
    if (posix_memalign(&block, capacity >= huge_page ? huge_page : cache_line, capacity) != 0) return nullptr;
#if defined(MADV_HUGEPAGE)
    // Only a hint: large activations otherwise miss the TLB every 4 KiB.
    if (capacity >= huge_page) madvise(block, capacity / huge_page * huge_page, MADV_HUGEPAGE);
#endif
    return block;
  }

  void evict_down_to(std::size_t allowance) {
    cache_.evict_down_to(allowance, [](void* block, std::size_t /*capacity*/) { std::free(block); });
  }

  /// Lets AddressSanitizer see overruns and uses after release, which pooling would otherwise hide from it.
  static void expose([[maybe_unused]] void* block, [[maybe_unused]] std::size_t bytes,
                     [[maybe_unused]] std::size_t capacity) {
#if defined(ASAN_POISON_MEMORY_REGION)
    ASAN_POISON_MEMORY_REGION(block, capacity);
    ASAN_UNPOISON_MEMORY_REGION(block, bytes);
#endif
  }

  std::mutex mutex_;
  BlockCache cache_;
  MemoryUsage usage_;
};

}  // namespace sampan::detail
