// Random fills, with a block of the stream made for each element.
#pragma once

#include <sampan/engine/problems/random.hpp>
#include "reference/device.hpp"

namespace sampan::detail {

template <class Draw, Floating T>
void launch(Reference /*device*/, const RandomMap<Draw, T>& map) {
  const RandomStream stream(map.state);
  for (Index sample = 0; sample < map.samples; ++sample) {
    for (Index i = 0; i < map.sample_size; ++i) {
      const Index at = sample * map.sample_size + i;
      const auto drawn = map.draw.template draw<double>(stream.block(sample, i / 4), static_cast<int>(i % 4));
      map.y[at] = map.rounded(map.x != nullptr ? convert<double>(map.x[at]) * drawn : drawn);
    }
  }
}

}  // namespace sampan::detail
