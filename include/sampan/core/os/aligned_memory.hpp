// Blocks of memory for tensors, from the system's allocator.
#pragma once

#include <cstddef>
#include <cstdlib>

#if defined(_WIN32)
#include <malloc.h>
#elif defined(__linux__)
#include <sys/mman.h>
#endif

namespace sampan::detail {

/// A block that starts at a cache line, or null. Only free_aligned can free it.
inline void* allocate_aligned(std::size_t bytes) {
  constexpr std::size_t cache_line = 64;
#if defined(_WIN32)
  return ::_aligned_malloc(bytes, cache_line);
#else
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  void* block = nullptr;
  if (::posix_memalign(&block, bytes >= huge_page ? huge_page : cache_line, bytes) != 0) return nullptr;
#if defined(MADV_HUGEPAGE)
  // Only a hint: large activations otherwise miss the TLB every 4 KiB.
  if (bytes >= huge_page) ::madvise(block, bytes / huge_page * huge_page, MADV_HUGEPAGE);
#endif
  return block;
#endif
}

inline void free_aligned(void* block) {
#if defined(_WIN32)
  ::_aligned_free(block);
#else
  std::free(block);
#endif
}

}  // namespace sampan::detail
