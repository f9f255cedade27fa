// The pass that follows a library's product or convolution: scale, shift and clamp.
#pragma once

#include <sampan/engine/cuda/for_each.cuh>
#include <sampan/engine/lane.hpp>

namespace sampan::detail::nvidia {

/// position % channels. A GPU divides 64-bit integers several times more slowly.
SAMPAN_HD Index channel_at(Index position, Index channels) {
  if (((position | channels) >> 32) != 0) return position % channels;
  return static_cast<std::uint32_t>(position) % static_cast<std::uint32_t>(channels);
}

/// y = clamp(x * scale + shift), over rows of `channels` values. `y` may be `x`.
template <Floating In, Floating Out>
struct Epilogue {
  using C = Compute<In>;

  Index channels;
  const In* x;
  const C* scale;  ///< optional
  const C* shift;  ///< optional
  Clamp clamp;
  Out* y;

  SAMPAN_DEVICE void operator()(Index at) const {
    const Index channel = channel_at(at, channels);
    Lane<C> value = convert<C>(x[at]);
    if (scale != nullptr) value *= scale[channel];
    if (shift != nullptr) value += shift[channel];
    y[at] = convert<Out>(clamp(value).value);
  }
};

template <Floating T>
void finish_in_place(Cuda device, Index count, Index channels, const Compute<T>* scale, const Compute<T>* shift,
                     const Clamp& clamp, T* y) {
  if (scale == nullptr && shift == nullptr && clamp.is_identity()) return;
  for_each_index(device, count, Epilogue<T, T>{channels, y, scale, shift, clamp, y});
}

}  // namespace sampan::detail::nvidia
