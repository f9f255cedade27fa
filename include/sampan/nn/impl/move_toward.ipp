// The bodies of nn/move_toward.hpp.
#pragma once

#include <sampan/core/exact_math.hpp>
#include <sampan/nn/move_toward.hpp>

namespace sampan::detail {

SAMPAN_BODY void move_state_toward(const std::vector<StateEntry>& targets, const std::vector<StateEntry>& sources,
                                   const std::vector<Blend>& blends, double rate) {
  if (!is_within(rate, 0, 1)) fail<ValueError>("move_toward: the rate must be from 0 to 1, but is ", rate);
  check_counterparts("move_toward", sources, targets);
  for (std::size_t i = 0; i < targets.size(); ++i) {
    refuse_shared_write(targets[i].array, targets[i].is_parameter);
    if (targets[i].array.storage().is_remote() || sources[i].array.storage().is_remote()) {
      fail<ValueError>("move_toward: '", targets[i].name, "' lives on parameter servers; pass the other parts alone");
    }
  }
  if (rate == 0) return;

  const std::vector<std::size_t> ties = first_sharing(targets);
  for (std::size_t i = 0; i < targets.size(); ++i) {
    if (ties[i] != i) continue;
    const Array& target = targets[i].array;
    const Array& source = sources[i].array;
    // In floating point, target + (source - target) need not be source.
    if (rate == 1 || blends[i] == nullptr) {
      target.overwrite(source);
    } else {
      target.mark_changed();
      blends[i](target, &source.memory() == &target.memory() ? source : source.copied_to(target.memory()), rate);
    }
  }
}

}  // namespace sampan::detail
