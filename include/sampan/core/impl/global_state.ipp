// The bodies of core/global_state.hpp.
#pragma once

#include <sampan/core/global_state.hpp>

namespace sampan::detail {

SAMPAN_BODY Context::Context() {
  for (const InstructionSet set : all_instruction_sets) {
    if (is_supported(set)) instruction_set.store(set);
  }

  const auto at_thread_exit = [](void* store) {
    context().streams.give_back(thread_context().stream);
    delete static_cast<ThreadStore*>(store);
    for (void* block : std::exchange(thread_context().spare_blocks, {}).first) {
      while (block != nullptr) ::operator delete(std::exchange(block, *static_cast<void**>(block)));
    }
  };
  // The locks are held across a fork, so that the child finds whole what they guard.
  static constexpr auto lock = [] {
    context().gradients_mutex.lock();
    context().statics_mutex.lock();
    context().streams.mutex().lock();
    context().host_memory.mutex().lock();
    context().parts.mutex().lock();
  };
  static constexpr auto unlock = [] {
    context().parts.mutex().unlock();
    context().host_memory.mutex().unlock();
    context().streams.mutex().unlock();
    context().statics_mutex.unlock();
    context().gradients_mutex.unlock();
  };
  const auto in_child = [] {
    unlock();
    context().pool.forget_workers();
    ++context().forks;
  };
  if (::pthread_key_create(&thread_store_key, at_thread_exit) != 0 || ::pthread_atfork(lock, unlock, in_child) != 0) {
    fail<OutOfMemory>("cannot start: the process has no thread-specific key or no memory left");
  }
}

SAMPAN_BODY ThreadStore& thread_store() {
  const pthread_key_t key = context().thread_store_key;
  if (void* const store = ::pthread_getspecific(key)) return *static_cast<ThreadStore*>(store);
  auto store = std::make_unique<ThreadStore>();
  if (::pthread_setspecific(key, store.get()) != 0) fail<OutOfMemory>("cpu: no memory is left for a thread's state");
  thread_context().spare_blocks.room = SpareBlocks::most_bytes;
  return *store.release();
}

}  // namespace sampan::detail
