// Random numbers that differ between the trainers of a job, though all have one seed.
#pragma once

#include <cstdint>
#include <sampan/core/random.hpp>

namespace sampan::detail {

/// This thread's place among the data-parallel trainers of its job; 0 outside one.
SAMPAN_SHARED inline Index& trainer_of_thread() {
  static thread_local Index trainer = 0;
  return trainer;
}

/// Moves a state to this trainer's stretch of the stream, 2^40 steps after the previous trainer's. Doing so twice
/// changes nothing, and the first trainer draws what one process would.
inline RandomState for_this_trainer(RandomState state) {
  const auto trainer = static_cast<std::uint64_t>(trainer_of_thread());
  if (trainer != 0) state.step = state.step % (std::uint64_t{1} << 40) | trainer << 40;
  return state;
}

/// Where a dropout mask is to draw from. It is the trainer's own even after all have been given one seed or state.
inline RandomState next_mask_call() { return for_this_trainer(next_random_call()); }

}  // namespace sampan::detail
