// The bodies of core/random.hpp.
#pragma once

#include <sampan/core/random.hpp>

namespace sampan::detail {

inline ThreadStream& begun_stream() {
  ThreadStream& stream = thread_context().stream;
  if (stream.role == ThreadStream::Role::none) {
    context().streams.begin(stream);
    if (stream.loan != 0) thread_store();  // whose end gives the stream back
  }
  return stream;
}

}  // namespace sampan::detail

namespace sampan {

SAMPAN_BODY RandomState random_state() {
  const RandomState* const stand_in = detail::thread_context().private_random;
  return stand_in != nullptr ? *stand_in : detail::begun_stream().state;
}

SAMPAN_BODY void set_random_state(const RandomState& state) {
  detail::ThreadContext& thread = detail::thread_context();
  if (thread.private_random != nullptr) {
    *thread.private_random = state;
  } else {
    detail::context().streams.set(thread.stream, state);
  }
}

}  // namespace sampan

namespace sampan::detail {

SAMPAN_BODY PrivateRandom::PrivateRandom(const RandomState& state)
    : state_(state), previous_(std::exchange(thread_context().private_random, &state_)) {}

SAMPAN_BODY PrivateRandom::~PrivateRandom() { thread_context().private_random = previous_; }

inline void move_random_to(const RandomState& state) {
  if (RandomState* const stand_in = thread_context().private_random) {
    *stand_in = state;
  } else {
    context().streams.advance(thread_context().stream, state);
  }
}

SAMPAN_BODY RandomState claim_random_call() {
  const RandomState state = random_state();
  move_random_to({state.seed, state.step, state.call + 1});
  return state;
}

SAMPAN_BODY RandomState next_random_call() {
  RandomSource* const source = thread_context().random_source;
  return source != nullptr ? source->random_call() : claim_random_call();
}

SAMPAN_BODY void advance_random_step() {
  const RandomState state = random_state();
  move_random_to({state.seed, state.step + 1, 0});
}

SAMPAN_BODY RandomState random_state_to_save() {
  return thread_context().private_random != nullptr ? random_state() : context().streams.to_save(begun_stream());
}

}  // namespace sampan::detail
