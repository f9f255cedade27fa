// The pool of host buffers.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <sampan/core/error.hpp>
#include <sampan/core/memory.hpp>
#include <vector>

#if defined(__linux__)
#include <sys/mman.h>
#endif
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#endif

namespace sampan::detail {

/// Keeps freed blocks by size class and hands out the most recent one first, since it is likeliest to be in cache.
/// A steady training step therefore never reaches the system's allocator, nor pays for fresh pages.
class SAMPAN_VISIBLE HostMemory final : public Memory {
 public:
  ~HostMemory() override { evict_down_to(0); }

  void* allocate(std::size_t bytes) override {
    const std::size_t size_class = class_of(bytes);
    const std::size_t capacity = capacity_of(size_class);
    const std::lock_guard lock(mutex_);
    if (capacity < bytes) refuse(bytes);  // the largest class wraps around
    Bin& bin = bins_[size_class];
    void* block = nullptr;
    if (bin.blocks.empty()) {
      block = allocate_fresh(bytes, capacity);
    } else {
      block = bin.blocks.back();
      bin.blocks.pop_back();
      usage_.cached -= capacity;
    }
    bin.last_use = ++clock_;
    usage_.in_use += capacity;
    usage_.peak = std::max(usage_.peak, usage_.in_use);
    expose(block, bytes, capacity);
    return block;
  }

  void release(void* block, std::size_t bytes) noexcept override {
    const std::size_t size_class = class_of(bytes);
    const std::size_t capacity = capacity_of(size_class);
    expose(block, 0, capacity);
    const std::lock_guard lock(mutex_);
    usage_.in_use -= capacity;
    try {
      bins_[size_class].blocks.push_back(block);
      usage_.cached += capacity;
    } catch (const std::bad_alloc&) {
      std::free(block);
    }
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
  struct Bin {
    std::vector<void*> blocks;
    std::uint64_t last_use = 0;
  };

  static constexpr std::size_t cache_line = 64;
  static constexpr std::size_t huge_page = std::size_t{2} << 20;

  // Counted in cache lines, classes are exact up to 16; then there are eight to an octave, wasting at most an eighth.
  static std::size_t class_of(std::size_t bytes) {
    const std::size_t last_line = bytes == 0 ? 0 : (bytes - 1) / cache_line;
    const auto shift = static_cast<std::size_t>(std::max(static_cast<int>(std::bit_width(last_line)) - 4, 0));
    return shift * 8 + (last_line >> shift);
  }
  static std::size_t capacity_of(std::size_t size_class) {
    const std::size_t shift = size_class < 16 ? 0 : size_class / 8 - 1;
    return ((size_class - shift * 8 + 1) << shift) * cache_line;
  }

  SAMPAN_NOINLINE void* allocate_fresh(std::size_t bytes, std::size_t capacity) {
    // With changing shapes, blocks of sizes that no longer occur would pile up. The allowance is well above what a
    // steady step leaves in the cache, so such a step never evicts.
    evict_down_to(2 * usage_.peak + (std::size_t{16} << 20));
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

  /// Frees the bins that were used longest ago.
  void evict_down_to(std::size_t allowance) {
    while (usage_.cached > allowance) {
      std::size_t oldest = bins_.size();
      for (std::size_t size_class = 0; size_class < bins_.size(); ++size_class) {
        if (bins_[size_class].blocks.empty()) continue;
        if (oldest == bins_.size() || bins_[size_class].last_use < bins_[oldest].last_use) oldest = size_class;
      }
      for (void* block : bins_[oldest].blocks) std::free(block);
      usage_.cached -= bins_[oldest].blocks.size() * capacity_of(oldest);
      bins_[oldest].blocks.clear();
    }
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
  std::array<Bin, 8 * 56> bins_;
  MemoryUsage usage_;
  std::uint64_t clock_ = 0;
};

}  // namespace sampan::detail
