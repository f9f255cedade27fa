// How a profiler or a debugging aid sees the operations of its thread.
#pragma once

#include <sampan/core/context.hpp>
#include <sampan/engine/graph.hpp>
#include <span>
#include <utility>

namespace sampan::detail {

/// Listens from its construction to its destruction, which must be on one thread. Several can listen at once.
class SAMPAN_VISIBLE Observer {
 public:
  Observer();
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  SAMPAN_DECL virtual ~Observer();

  /// Whether every result must be finished when it is recorded, which rules out fusing two operations.
  virtual bool reads_values() const { return false; }

  /// An operation begins. It may be announced several times, and one that throws is never `finished`.
  virtual void starting(const char* /*operation*/, Memory& /*memory*/) {}
  virtual void finished(const Record& /*record*/, const Array& /*result*/, std::span<const Value* const> /*inputs*/) {}
  /// A backward rule has added to the gradient of one of its inputs.
  virtual void differentiated(const char* /*operation*/, std::size_t /*input*/, const Array& /*gradient*/) {}

  /// Work that counts as one, whatever it is made of. Sections nest.
  virtual void entering(const char* /*section*/, bool /*backward*/) {}
  virtual void leaving() {}

  /// Calls `tell(observer)` for each. A step that is being captured computes nothing, so there is nothing to see.
  template <class Tell>
  static void each(const Tell& tell) {
    const ThreadContext& thread = thread_context();
    if (thread.observer == nullptr || thread.replayables != nullptr) return;
    for (Observer* observer = thread.observer; observer != nullptr; observer = observer->outer_) tell(*observer);
  }

 private:
  mutable Observer* outer_;
};

void announce_start(const char* operation, Memory& memory);
bool values_are_observed();

class [[nodiscard]] ObservedSection {
 public:
  explicit ObservedSection(const char* name, bool backward = false);
  ObservedSection(const ObservedSection&) = delete;
  ObservedSection& operator=(const ObservedSection&) = delete;
  ~ObservedSection();
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/engine/impl/observer.ipp>
#endif
