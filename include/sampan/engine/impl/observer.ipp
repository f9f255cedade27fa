// The bodies of engine/observer.hpp.
#pragma once

#include <sampan/engine/observer.hpp>

namespace sampan::detail {

SAMPAN_BODY Observer::Observer() : outer_(std::exchange(thread_context().observer, this)) {}

SAMPAN_BODY Observer::~Observer() {
  for (Observer** link = &thread_context().observer; *link != nullptr; link = &(*link)->outer_) {
    if (*link != this) continue;
    *link = outer_;
    break;
  }
}

SAMPAN_BODY SAMPAN_NOINLINE void announce_start(const char* operation, Memory& memory) {
  Observer::each([&](Observer& observer) { observer.starting(operation, memory); });
}

SAMPAN_BODY bool values_are_observed() {
  bool observed = false;
  Observer::each([&](const Observer& observer) { observed = observed || observer.reads_values(); });
  return observed;
}

SAMPAN_BODY ObservedSection::ObservedSection(const char* name, bool backward) {
  Observer::each([&](Observer& observer) { observer.entering(name, backward); });
}

SAMPAN_BODY ObservedSection::~ObservedSection() {
  Observer::each([](Observer& observer) { observer.leaving(); });
}

}  // namespace sampan::detail
