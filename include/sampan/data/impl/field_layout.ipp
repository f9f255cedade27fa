// The bodies of data/field_layout.hpp.
#pragma once

#include <sampan/data/field_layout.hpp>

namespace sampan::detail {

// NOLINTNEXTLINE(misc-no-recursion): as deep as there are axes.
SAMPAN_BODY SAMPAN_NOINLINE std::byte* pack_elements(std::byte* to, const std::byte* from, const Array& array,
                                                     int axis) {
  const auto element = static_cast<Index>(size_of(array.dtype()));
  Index run = 1;
  int dense_from = array.rank();
  while (dense_from > axis && array.strides()[dense_from - 1] == run) run *= array.dims()[--dense_from];
  if (dense_from == axis) {
    std::memcpy(to, from, static_cast<std::size_t>(run * element));
    return to + run * element;
  }
  for (Index position = 0; position < array.dims()[axis]; ++position) {
    to = pack_elements(to, from + position * array.strides()[axis] * element, array, axis + 1);
  }
  return to;
}

}  // namespace sampan::detail
