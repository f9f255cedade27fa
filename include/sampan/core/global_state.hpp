// All of Sampan's global state.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <sampan/core/address_set.hpp>
#include <sampan/core/cpu_info.hpp>
#include <sampan/core/error.hpp>
#include <sampan/core/host_memory.hpp>
#include <sampan/core/os/process.hpp>
#include <sampan/core/os/shared_library.hpp>
#include <sampan/core/thread_pool.hpp>
#include <sampan/core/thread_streams.hpp>
#include <type_traits>
#include <vector>

namespace sampan::detail {

struct SAMPAN_VISIBLE Context {
  Context();

  HostMemory host_memory;
  ThreadPool pool{available_cores()};
  std::atomic<InstructionSet> instruction_set{InstructionSet::baseline};
  ThreadStreams streams;
  AddressSet parts;          ///< where the parameters, buffers and modes lie; see PartMark
  std::mutex statics_mutex;  ///< for the statics of other folders: one of their own could stay locked in a forked child
  std::mutex gradients_mutex;  ///< held while backward() adds to the gradients of leaves, which threads may share
  ThreadKey thread_store_key;
  std::uint64_t forks = 0;  ///< grows in each forked child, so that an object can tell that its threads are gone
};

/// Never destroyed, so that tensors in static storage can be released in any order.
SAMPAN_SHARED SAMPAN_NOINLINE inline Context& context() {
  static std::atomic<Context*> instance{nullptr};
  if (Context* const made = instance.load(std::memory_order_acquire)) return *made;
  static constinit Once once;
  once.call([] { instance.store(new Context, std::memory_order_release); });
  return *instance.load(std::memory_order_acquire);
}

/// The host's side of something that a captured step does on a device.
struct SAMPAN_VISIBLE Replayable {
  virtual ~Replayable() = default;
  /// Throws if a replay would not now do what the step itself would.
  virtual void check() const {}
  virtual void replay() const {}
};

class LengthsWatch;
class Observer;
struct Leaf;
struct RandomSource;
struct TableStore;
struct TensorCopier;
struct Watcher;

/// See core/small_blocks.hpp. Each block begins with the address of the next one of its size.
struct SpareBlocks {
  static constexpr std::size_t granule = 64;
  static constexpr std::size_t classes = 16;
  static constexpr std::size_t most_bytes = std::size_t{256} << 10;

  std::array<void*, classes> first{};
  std::size_t room = 0;  ///< in bytes; none unless the thread has a ThreadStore
};

/// The part of the context that each thread has for itself.
struct SAMPAN_VISIBLE ThreadContext {
  bool records_gradients = true;
  bool clones = false;          ///< see CloneScope
  int gpu_ordinal = 0;          ///< the GPU that `Cuda{}` stands for
  void* gpu_context = nullptr;  ///< the last that Sampan has made current
  /// Set while a step is being captured for replay. Whatever the step does on the host, a replay must do again.
  std::vector<std::shared_ptr<const Replayable>>* replayables = nullptr;
  ThreadStream stream;
  RandomState* private_random = nullptr;  ///< stands in for `stream`; see PrivateRandom
  // Both are set while a function of recompute runs.
  RandomSource* random_source = nullptr;
  Watcher* watcher = nullptr;
  Observer* observer = nullptr;           ///< the newest of those that listen
  TensorCopier* copier = nullptr;         ///< set while a replica copies its model
  const TensorCopier* replica = nullptr;  ///< set while a replica runs
  TableStore* table_store = nullptr;      ///< set while a model is made whose tables are kept elsewhere
  LengthsWatch* lengths_watch = nullptr;  ///< set while the function of a captured step runs
  SpareBlocks spare_blocks;
};

/// What a thread has for itself that needs a destructor. A thread_local would be destroyed before the globals and the
/// older thread_locals whose destructors may still use it. This outlasts them, and the main thread's is never
/// destroyed.
struct ThreadStore {
  std::vector<std::weak_ptr<Leaf>> unowned_parameters;  ///< see engine/backward.hpp
#if !SAMPAN_THREAD_LOCALS_OUTLAST_KEYS
  ThreadContext context;
#endif
};

ThreadStore& thread_store();

SAMPAN_SHARED inline ThreadContext& thread_context() {
  static_assert(std::is_trivially_destructible_v<ThreadContext>, "what needs a destructor belongs in ThreadStore");
#if SAMPAN_THREAD_LOCALS_OUTLAST_KEYS
  static thread_local ThreadContext instance;
  return instance;
#else
  return thread_store().context;
#endif
}

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/core/impl/global_state.ipp>
#endif
