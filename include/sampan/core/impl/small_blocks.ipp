// The bodies of core/small_blocks.hpp.
#pragma once

#include <new>
#include <sampan/core/small_blocks.hpp>

namespace sampan::detail {

SAMPAN_BODY SAMPAN_NOINLINE void* take_small_block(std::size_t bytes) {
  const std::size_t size_class = (bytes - 1) / SpareBlocks::granule;
  if (size_class >= SpareBlocks::classes) return ::operator new(bytes);
  const std::size_t capacity = (size_class + 1) * SpareBlocks::granule;
  SpareBlocks& spare = thread_context().spare_blocks;
  void* block = spare.first[size_class];
  if (block != nullptr) {
    spare.first[size_class] = *static_cast<void**>(block);
    spare.room += capacity;
  } else {
    thread_store();  // which frees the spare blocks when the thread ends
    block = ::operator new(capacity);
  }
  expose_to_sanitizer(block, bytes, capacity);
  return block;
}

SAMPAN_BODY SAMPAN_NOINLINE void drop_small_block(void* block, std::size_t bytes) noexcept {
  const std::size_t size_class = (bytes - 1) / SpareBlocks::granule;
  const std::size_t capacity = (size_class + 1) * SpareBlocks::granule;
  SpareBlocks& spare = thread_context().spare_blocks;
  if (size_class >= SpareBlocks::classes || spare.room < capacity) return ::operator delete(block);
  expose_to_sanitizer(block, sizeof(void*), capacity);
  *static_cast<void**>(block) = std::exchange(spare.first[size_class], block);
  spare.room -= capacity;
}

}  // namespace sampan::detail
