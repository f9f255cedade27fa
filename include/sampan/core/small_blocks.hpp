// Memory for the small objects that each step makes and drops: nodes, their lists, and the records of storages.
#pragma once

#include <cstddef>
#include <sampan/core/global_state.hpp>
#include <vector>

namespace sampan::detail {

/// As operator new, but from the blocks that this thread has dropped, if one fits.
void* take_small_block(std::size_t bytes);
/// On any thread.
void drop_small_block(void* block, std::size_t bytes) noexcept;

template <class T>
struct SmallAllocator {
  using value_type = T;

  SmallAllocator() = default;
  template <class Other>
  SmallAllocator(const SmallAllocator<Other>& /*other*/) {}

  T* allocate(std::size_t count) { return static_cast<T*>(take_small_block(count * sizeof(T))); }
  void deallocate(T* block, std::size_t count) noexcept { drop_small_block(block, count * sizeof(T)); }
  bool operator==(const SmallAllocator& /*other*/) const { return true; }
};

template <class T>
using ShortList = std::vector<T, SmallAllocator<T>>;

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/core/impl/small_blocks.ipp>
#endif
