// The best values of each row, by picking the best of those left k times.
#pragma once

#include <cmath>
#include <sampan/engine/problems/reduce.hpp>
#include <vector>
#include "reference/device.hpp"

namespace sampan::detail {

template <Element T>
void launch(Reference /*device*/, const TopK<T>& top) {
  const auto larger = [](T left, T right) {
    const auto a = convert<Compute<T>>(left);
    const auto b = convert<Compute<T>>(right);
    return a > b || (std::isnan(a) && !std::isnan(b));
  };
  for (Index row = 0; row < top.rows; ++row) {
    const T* const x = top.x + row * top.columns;
    std::vector<char> taken(static_cast<std::size_t>(top.columns));
    for (Index rank = 0; rank < top.k; ++rank) {
      Index best = -1;
      for (Index column = 0; column < top.columns; ++column) {
        if (taken[column] != 0) continue;
        if (best < 0 || (top.largest ? larger(x[column], x[best]) : larger(x[best], x[column]))) best = column;
      }
      taken[best] = 1;
      top.positions[row * top.k + rank] = best;
    }
  }
}

}  // namespace sampan::detail
