// Freed blocks of any device's memory, kept by size for the next request.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <new>
#include <sampan/core/config.hpp>
#include <vector>

namespace sampan::detail {

/// Hands out the most recent block of a size class first, since it is likeliest to be in the processor's cache.
/// It does no locking, and never touches a block.
class BlockCache {
 public:
  /// The size of the blocks that serve `bytes`. Zero if no block can be that large.
  static std::size_t capacity_for(std::size_t bytes) { return capacity_of(class_of(bytes)); }

  /// What a pool should cache at most. With changing shapes, blocks of sizes that no longer occur would pile up; this
  /// is well above what a steady step leaves in the cache, so such a step never evicts.
  static std::size_t allowance_for(std::size_t peak_in_use) { return 2 * peak_in_use + (std::size_t{16} << 20); }

  std::size_t bytes() const { return bytes_; }

  /// Null if there is none.
  void* take(std::size_t capacity);

  /// The least capacity above `capacity`, and up to `most`, of which there is a block. Zero if there is none.
  std::size_t next_capacity(std::size_t capacity, std::size_t most) const;

  /// False if the host has no memory left to note the block in.
  bool keep(void* block, std::size_t capacity) noexcept;

  /// Calls `dispose(block, capacity)` on the classes that were asked for longest ago.
  template <class Dispose>
  void evict_down_to(std::size_t allowance, const Dispose& dispose) {
    while (bytes_ > allowance) {
      std::size_t oldest = bins_.size();
      for (std::size_t size_class = 0; size_class < bins_.size(); ++size_class) {
        if (bins_[size_class].blocks.empty()) continue;
        if (oldest == bins_.size() || bins_[size_class].last_use < bins_[oldest].last_use) oldest = size_class;
      }
      for (std::vector<void*>& blocks = bins_[oldest].blocks; !blocks.empty();) {
        void* const block = blocks.back();
        blocks.pop_back();
        bytes_ -= capacity_of(oldest);
        dispose(block, capacity_of(oldest));
      }
    }
  }

 private:
  struct Bin {
    std::vector<void*> blocks;
    std::uint64_t last_use = 0;
  };

  static constexpr std::size_t cache_line = 64;

  static std::size_t class_of(std::size_t bytes);
  static std::size_t capacity_of(std::size_t size_class);

  std::array<Bin, 8 * 56> bins_;
  std::size_t bytes_ = 0;
  std::uint64_t clock_ = 0;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/core/impl/block_cache.ipp>
#endif
