// The bodies of core/random.hpp.
#pragma once

#include <sampan/core/random.hpp>

namespace sampan::detail {

inline RandomCursor& random_cursor() {
  RandomCursor* const own = thread_context().random;
  return own != nullptr ? *own : context().random;
}

}  // namespace sampan::detail

namespace sampan {

SAMPAN_BODY RandomState random_state() {
  const detail::RandomCursor& cursor = detail::random_cursor();
  return {cursor.seed.load(), cursor.step.load(), cursor.call.load()};
}

SAMPAN_BODY void set_random_state(const RandomState& state) {
  detail::RandomCursor& cursor = detail::random_cursor();
  cursor.seed.store(state.seed);
  cursor.step.store(state.step);
  cursor.call.store(state.call);
}

}  // namespace sampan

namespace sampan::detail {

SAMPAN_BODY PrivateRandom::PrivateRandom(const RandomState& state)
    : cursor_{{state.seed}, {state.step}, {state.call}}, previous_(std::exchange(thread_context().random, &cursor_)) {}

SAMPAN_BODY PrivateRandom::~PrivateRandom() { thread_context().random = previous_; }

SAMPAN_BODY RandomState claim_random_call() {
  RandomCursor& cursor = random_cursor();
  return {cursor.seed.load(), cursor.step.load(), cursor.call.fetch_add(1)};
}

SAMPAN_BODY RandomState next_random_call() {
  RandomSource* const source = thread_context().random_source;
  return source != nullptr ? source->random_call() : claim_random_call();
}

SAMPAN_BODY void advance_random_step() {
  RandomCursor& cursor = random_cursor();
  cursor.step.fetch_add(1, std::memory_order_relaxed);
  cursor.call.store(0, std::memory_order_relaxed);
}

}  // namespace sampan::detail
