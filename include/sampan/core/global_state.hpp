// All of Sampan's global state.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <sampan/core/cpu_info.hpp>
#include <sampan/core/error.hpp>
#include <sampan/core/host_memory.hpp>
#include <sampan/core/thread_pool.hpp>
#include <vector>

namespace sampan::detail {

/// Where the random stream stands. See random.hpp.
struct RandomCursor {
  std::atomic<std::uint64_t> seed{0};
  std::atomic<std::uint64_t> step{0};
  std::atomic<std::uint64_t> call{0};
};

struct SAMPAN_VISIBLE Context {
  Context();

  HostMemory host_memory;
  ThreadPool pool{available_cores()};
  std::atomic<InstructionSet> instruction_set{InstructionSet::baseline};
  RandomCursor random;
};

/// Never destroyed, so that tensors in static storage can be released in any order.
SAMPAN_VISIBLE SAMPAN_NOINLINE inline Context& context() {
  static auto* const instance = new Context;
  return *instance;
}

/// The host's side of something that a captured step does on a device.
struct SAMPAN_VISIBLE Replayable {
  virtual ~Replayable() = default;
  /// Throws if a replay would not now do what the step itself would.
  virtual void check() const {}
  virtual void replay() const {}
};

class Observer;
struct RandomSource;
struct TableStore;
struct TensorCopier;
struct Watcher;

/// The part of the context that each thread has for itself.
struct ThreadContext {
  bool records_gradients = true;
  int gpu_ordinal = 0;  ///< the GPU that `Cuda{}` stands for
  /// Set while a step is being captured for replay. Whatever the step does on the host, a replay must do again.
  std::vector<std::shared_ptr<const Replayable>>* replayables = nullptr;
  RandomCursor* random = nullptr;  ///< stands in for the shared one; see PrivateRandom
  // Both are set while a function of recompute runs.
  RandomSource* random_source = nullptr;
  Watcher* watcher = nullptr;
  Observer* observer = nullptr;           ///< the newest of those that listen
  TensorCopier* copier = nullptr;         ///< set while a replica copies its model
  const TensorCopier* replica = nullptr;  ///< set while a replica runs
  TableStore* table_store = nullptr;      ///< set while a model is made whose tables are kept elsewhere
};

SAMPAN_VISIBLE inline ThreadContext& thread_context() {
  static thread_local ThreadContext instance;
  return instance;
}

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/core/impl/global_state.ipp>
#endif
