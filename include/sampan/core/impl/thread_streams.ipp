// The bodies of core/thread_streams.hpp.
#pragma once

#include <sampan/core/thread_streams.hpp>

namespace sampan::detail {

SAMPAN_BODY void ThreadStreams::begin(ThreadStream& stream) {
  stream.role = is_main_thread() ? ThreadStream::Role::main : ThreadStream::Role::other;
  const std::lock_guard lock(mutex_);
  if (stream.role == ThreadStream::Role::main) {
    stream.state = branches_.origin;
  } else if (branches_.main_has_stepped || branches_.loan != 0) {
    stream.state = branch(branches_.origin, ++branches_.count);
  } else {
    stream.state = branches_.relay;
    stream.loan = branches_.loan = ++loans_;
  }
}

SAMPAN_BODY void ThreadStreams::advance(ThreadStream& stream, const RandomState& state) {
  // Only the main thread's first step is news to the others, so its later ones take no lock.
  const bool first_step = !stream.has_stepped && state.step != stream.state.step;
  stream.has_stepped = stream.has_stepped || first_step;
  stream.state = state;
  if (!first_step && stream.loan == 0) return;
  const std::lock_guard lock(mutex_);
  if (first_step && stream.role == ThreadStream::Role::main) branches_.main_has_stepped = true;
  if (has_relay(stream)) branches_.relay = state;
}

SAMPAN_BODY void ThreadStreams::set(ThreadStream& stream, const RandomState& state) {
  if (stream.role == ThreadStream::Role::none) {
    stream.role = is_main_thread() ? ThreadStream::Role::main : ThreadStream::Role::other;
  }
  stream.state = state;
  stream.has_stepped = false;
  const std::lock_guard lock(mutex_);
  if (stream.role == ThreadStream::Role::main) branches_ = Branches(state);
  if (!has_relay(stream)) return;
  // A replayed step or a gradient check only moves along the relay. Any other state leaves it.
  if (state.seed == branches_.relay.seed && state.step - branches_.relay_first_step < longest_run) {
    branches_.relay = state;
  } else {
    stream.loan = branches_.loan = 0;
  }
}

SAMPAN_BODY void ThreadStreams::give_back(ThreadStream& stream) {
  const std::lock_guard lock(mutex_);
  if (!has_relay(stream)) return;
  branches_.loan = 0;
  stream = {};
}

SAMPAN_BODY RandomState ThreadStreams::to_save(const ThreadStream& stream) {
  if (stream.role != ThreadStream::Role::main) return stream.state;
  const std::lock_guard lock(mutex_);
  const bool relay_trains = !branches_.main_has_stepped && branches_.relay.step != branches_.relay_first_step;
  return relay_trains ? branches_.relay : stream.state;
}

SAMPAN_BODY RandomState ThreadStreams::branch(const RandomState& origin, std::uint64_t number) {
  const RandomBlock mixed = philox(number, origin.step, origin.call);
  const std::uint64_t offset = std::uint64_t{mixed.words[1]} << 32 | mixed.words[0];
  return {.seed = origin.seed, .step = branch_mark | offset >> 3};
}

SAMPAN_BODY ThreadStreams::Branches::Branches(const RandomState& state)
    : origin(state), relay((state.step & branch_mark) != 0 ? state : branch(state, 0)), relay_first_step(relay.step) {}

}  // namespace sampan::detail
