// The pool of host buffers.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <sampan/core/block_cache.hpp>
#include <sampan/core/error.hpp>
#include <sampan/core/memory.hpp>
#include <vector>

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#endif

namespace sampan::detail {

/// Lets AddressSanitizer see overruns and uses after release, which pooling would otherwise hide from it.
void expose_to_sanitizer(void* block, std::size_t bytes, std::size_t capacity);

/// Keeps freed blocks, so that a steady training step neither reaches the system's allocator nor pays for fresh pages.
class SAMPAN_VISIBLE HostMemory final : public Memory {
 public:
  ~HostMemory() override { evict_down_to(0); }

  SAMPAN_DECL void* allocate(std::size_t bytes) override;
  SAMPAN_DECL void release(void* block, std::size_t bytes) noexcept override;

  void upload(void* block, const void* host, std::size_t bytes) override { copy(block, host, bytes); }
  void download(void* host, const void* block, std::size_t bytes) override { copy(host, block, bytes); }
  SAMPAN_DECL void copy(void* to, const void* from, std::size_t bytes) override;
  SAMPAN_DECL void zero(void* block, std::size_t bytes) override;
  SAMPAN_DECL MemoryUsage usage() override;
  SAMPAN_DECL void trim() override;

  bool is_host() const override { return true; }
  int ordinal() const override { return 0; }
  SAMPAN_DECL std::string name() const override;

  std::mutex& mutex() { return mutex_; }

 private:
  /// Smaller blocks add up to little, however their sizes change.
  static constexpr std::size_t least_borrowing = std::size_t{16} << 10;

  /// A block that serves a smaller class than its own.
  struct Borrowed {
    void* block;
    std::size_t capacity;
  };

  /// Null unless the pool has outgrown what a steady step needs, and has a block that is not too large.
  void* borrow(std::size_t capacity);
  void* allocate_fresh(std::size_t bytes, std::size_t capacity);
  [[noreturn]] void refuse(std::size_t bytes) const;
  void evict_down_to(std::size_t allowance);

  std::mutex mutex_;
  BlockCache cache_;
  std::vector<Borrowed> borrowed_;
  std::size_t slack_ = 0;  ///< what their borrowers leave unused, which counts as cached
  MemoryUsage usage_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/core/impl/host_memory.ipp>
#endif
