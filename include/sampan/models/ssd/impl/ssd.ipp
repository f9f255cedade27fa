// The bodies of models/ssd/ssd.hpp.
#pragma once

#include <sampan/models/ssd/ssd.hpp>

namespace sampan::models {

SAMPAN_BODY std::vector<SsdExtra> ssd_extras(double width) {
  const auto extra = [&](Index out) { return SsdExtra{detail::widened(out / 2, width), detail::widened(out, width)}; };
  return {extra(512), extra(256), extra(256), extra(128)};
}

SAMPAN_BODY std::vector<Size2d> ssd_grids(Size2d input, Index stride, Index count) {
  if (stride < 1 || (stride & (stride - 1)) != 0 || std::min({input.rows, input.columns, count}) < 1) {
    detail::fail<ValueError>(
        "ssd_grids: needs a positive size and count, and a stride that is a power of two, but got ", input.rows, "x",
        input.columns, ", the stride ", stride, " and the count ", count);
  }
  std::vector<Size2d> grids{{detail::divide_up(input.rows, stride), detail::divide_up(input.columns, stride)}};
  while (std::ssize(grids) < count) {
    grids.emplace_back(detail::divide_up(grids.back().rows, 2), detail::divide_up(grids.back().columns, 2));
  }
  return grids;
}

}  // namespace sampan::models
