// The bodies of ops/rescale.hpp.
#pragma once

#include <sampan/ops/rescale.hpp>

namespace sampan::detail {

SAMPAN_BODY std::vector<Tap> interpolation_taps(Interpolation how, Index inputs, Index outputs) {
  const auto ratio = [](Index a, Index b) { return static_cast<double>(a) / static_cast<double>(b); };
  std::vector<Tap> taps;
  for (Index to = 0; to < outputs; ++to) {
    if (how == Interpolation::nearest) {
      taps.push_back({to, to * inputs / outputs, 1});
      continue;
    }
    const double exact = how == Interpolation::bilinear ? ratio((2 * to + 1) * inputs - outputs, 2 * outputs)
                                                        : ratio(to * (inputs - 1), std::max<Index>(outputs - 1, 1));
    const double place = std::clamp(exact, 0.0, static_cast<double>(inputs - 1));
    const auto below = static_cast<Index>(place);
    const double beyond = place - static_cast<double>(below);
    taps.push_back({to, below, 1 - beyond});
    if (beyond > 0) taps.push_back({to, below + 1, beyond});
  }
  return taps;
}

SAMPAN_BODY AdaptiveWindow::AdaptiveWindow(Index output, Index inputs, Index outputs)
    : first(output * inputs / outputs), size(divide_up((output + 1) * inputs, outputs) - first) {}

SAMPAN_BODY std::vector<Tap> averaging_taps(Index inputs, Index outputs) {
  std::vector<Tap> taps;
  for (Index to = 0; to < outputs; ++to) {
    const AdaptiveWindow window(to, inputs, outputs);
    for (Index i = 0; i < window.size; ++i)
      taps.push_back({to, window.first + i, 1 / static_cast<double>(window.size)});
  }
  return taps;
}

}  // namespace sampan::detail
