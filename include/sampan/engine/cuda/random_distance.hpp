// A captured step draws its random numbers at fixed distances from wherever the stream stands when it is replayed.
#pragma once

#include <cstdint>
#include <sampan/core/random.hpp>

namespace sampan::detail::nvidia {

/// How far `state` lies beyond `start`: some calls on, or some steps on and then some calls.
inline RandomState random_distance(const RandomState& start, const RandomState& state) {
  const std::uint64_t steps = state.step - start.step;
  return {0, steps, steps == 0 ? state.call - start.call : state.call};
}

/// The state that lies `distance` beyond `start`.
SAMPAN_HD RandomState random_after(const RandomState& start, const RandomState& distance) {
  return {start.seed, start.step + distance.step, distance.step == 0 ? start.call + distance.call : distance.call};
}

}  // namespace sampan::detail::nvidia
