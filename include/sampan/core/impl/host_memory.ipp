// The bodies of core/host_memory.hpp.
#pragma once

#include <sampan/core/host_memory.hpp>
#include <sampan/core/os/aligned_memory.hpp>
#include <utility>

namespace sampan::detail {

SAMPAN_BODY void* HostMemory::allocate(std::size_t bytes) {
  const std::size_t capacity = BlockCache::capacity_for(bytes);
  const std::lock_guard lock(mutex_);
  if (capacity == 0) refuse(bytes);
  void* block = cache_.take(capacity);
  if (block == nullptr) block = borrow(capacity);
  if (block == nullptr) block = allocate_fresh(bytes, capacity);
  usage_.in_use += capacity;
  usage_.peak = std::max(usage_.peak, usage_.in_use);
  expose_to_sanitizer(block, bytes, capacity);
  return block;
}

SAMPAN_BODY void HostMemory::release(void* block, std::size_t bytes) noexcept {
  std::size_t capacity = BlockCache::capacity_for(bytes);
  expose_to_sanitizer(block, 0, capacity);
  const std::lock_guard lock(mutex_);
  usage_.in_use -= capacity;
  for (std::size_t i = capacity >= least_borrowing ? borrowed_.size() : 0; i-- > 0;) {
    if (borrowed_[i].block != block) continue;
    slack_ -= borrowed_[i].capacity - capacity;
    capacity = std::exchange(borrowed_[i], borrowed_.back()).capacity;
    borrowed_.pop_back();
    break;
  }
  if (!cache_.keep(block, capacity)) free_aligned(block);
}

SAMPAN_BODY void HostMemory::copy(void* to, const void* from, std::size_t bytes) {
  if (bytes > 0) std::memmove(to, from, bytes);
}

SAMPAN_BODY void HostMemory::zero(void* block, std::size_t bytes) {
  if (bytes > 0) std::memset(block, 0, bytes);
}

SAMPAN_BODY MemoryUsage HostMemory::usage() {
  const std::lock_guard lock(mutex_);
  usage_.cached = cache_.bytes() + slack_;
  return usage_;
}

SAMPAN_BODY void HostMemory::trim() {
  const std::lock_guard lock(mutex_);
  evict_down_to(0);
  usage_.peak = usage_.in_use;
}

// With changing shapes, each class would otherwise gather blocks of its own.
SAMPAN_BODY SAMPAN_NOINLINE void* HostMemory::borrow(std::size_t capacity) {
  constexpr std::size_t most_borrowed = 4096;  // each release searches them
  if (capacity < least_borrowing || capacity > usage_.peak ||
      usage_.in_use + cache_.bytes() + slack_ <= usage_.peak / 4 * 5 || borrowed_.size() == most_borrowed) {
    return nullptr;
  }
  const std::size_t larger = cache_.next_capacity(capacity, 4 * capacity);
  if (larger == 0) return nullptr;
  Borrowed& noted = borrowed_.emplace_back();
  noted = {cache_.take(larger), larger};
  slack_ += larger - capacity;
  return noted.block;
}

SAMPAN_BODY SAMPAN_NOINLINE void* HostMemory::allocate_fresh(std::size_t bytes, std::size_t capacity) {
  evict_down_to(BlockCache::allowance_for(usage_.peak));
  void* block = allocate_aligned(capacity);
  if (block == nullptr) {
    evict_down_to(0);
    block = allocate_aligned(capacity);
  }
  if (block == nullptr) refuse(bytes);
  ++usage_.system_allocations;
  return block;
}

SAMPAN_BODY void HostMemory::refuse(std::size_t bytes) const {
  fail<OutOfMemory>("cpu: cannot allocate ", bytes, " bytes while tensors hold ", usage_.in_use,
                    " bytes; try a smaller batch");
}

SAMPAN_BODY void HostMemory::evict_down_to(std::size_t allowance) {
  cache_.evict_down_to(allowance, [](void* block, std::size_t /*capacity*/) { free_aligned(block); });
}

SAMPAN_BODY void expose_to_sanitizer([[maybe_unused]] void* block, [[maybe_unused]] std::size_t bytes,
                                     [[maybe_unused]] std::size_t capacity) {
#if defined(ASAN_POISON_MEMORY_REGION)
  ASAN_POISON_MEMORY_REGION(block, capacity);
  ASAN_UNPOISON_MEMORY_REGION(block, bytes);
#endif
}

SAMPAN_BODY std::string HostMemory::name() const { return "cpu"; }

}  // namespace sampan::detail
