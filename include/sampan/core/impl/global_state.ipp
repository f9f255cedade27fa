// The bodies of core/global_state.hpp.
#pragma once

#include <sampan/core/global_state.hpp>

namespace sampan::detail {

SAMPAN_BODY Context::Context() {
  for (const InstructionSet set : all_instruction_sets) {
    if (is_supported(set)) instruction_set.store(set);
  }

  const auto at_thread_exit = [](void* pointer) {
    const std::unique_ptr<ThreadStore> store(static_cast<ThreadStore*>(pointer));
    if (!store) return;
    // The system has cleared the key, and what follows may need the store.
    context().thread_store_key.set(pointer);
    context().streams.give_back(thread_context().stream);
    store->unowned_parameters.clear();
    for (void* block : std::exchange(thread_context().spare_blocks, {}).first) {
      while (block != nullptr) ::operator delete(std::exchange(block, *static_cast<void**>(block)));
    }
    context().thread_store_key.set(nullptr);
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
  if (!thread_store_key.create(at_thread_exit) || !around_forks(lock, unlock, in_child)) {
    fail<OutOfMemory>("cannot start: the process has no thread-specific key or no memory left");
  }
}

SAMPAN_BODY ThreadStore& thread_store() {
  const ThreadKey& key = context().thread_store_key;
  if (void* const store = key.get()) return *static_cast<ThreadStore*>(store);
  auto store = std::make_unique<ThreadStore>();
  if (!key.set(store.get())) fail<OutOfMemory>("cpu: no memory is left for a thread's state");
  thread_context().spare_blocks.room = SpareBlocks::most_bytes;
  return *store.release();
}

}  // namespace sampan::detail
