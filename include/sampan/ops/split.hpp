// Cutting an axis into views: the reverse of concat.
#pragma once

#include <array>
#include <cstddef>
#include <sampan/ops/slice.hpp>
#include <vector>

namespace sampan {

/// Equal parts: `auto [mean, log_variance] = split<-1, 2>(x);`
template <int Axis, Index Parts, AnyTensor X>
auto split(const X& x) {
  constexpr Index known = detail::extent_of<detail::ShapeOf<X>, Axis>;
  static_assert(Parts >= 1 && (known == dyn || known % Parts == 0), "the axis cannot be split into equal parts");
  using Part = Tensor<detail::WithExtent<detail::ShapeOf<X>, Axis, known == dyn ? dyn : known / Parts>,
                      detail::ElementOf<X>, detail::DeviceOf<X>>;
  const Index size = x.template extent<Axis>() / Parts;
  if (size * Parts != x.template extent<Axis>()) {
    detail::fail<ShapeError>("split: axis ", Axis, " of ", x.dims(), " cannot be split into ", Parts, " equal parts");
  }
  std::array<Part, static_cast<std::size_t>(Parts)> parts;
  for (Index i = 0; i < Parts; ++i) parts[static_cast<std::size_t>(i)] = slice<Axis>(x, i * size, (i + 1) * size);
  return parts;
}

/// Parts of these sizes, which add up to the extent of the axis.
template <int Axis, AnyTensor X>
auto split(const X& x, const std::vector<Index>& sizes) {
  std::vector<decltype(slice<Axis>(x, 0, 0))> parts;
  const Index extent = x.template extent<Axis>();
  Index start = 0;
  for (const Index size : sizes) {
    if (size < 0 || size > extent - start) break;
    parts.push_back(slice<Axis>(x, start, start + size));
    start += size;
  }
  if (parts.size() != sizes.size() || start != extent) {
    detail::fail<ShapeError>("split: the sizes must add up to ", extent, ", for axis ", Axis, " of ", x.dims(),
                             ", and none be negative");
  }
  return parts;
}

}  // namespace sampan
