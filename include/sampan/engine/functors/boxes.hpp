// The geometry of boxes, each stored as xmin, ymin, xmax, ymax.
#pragma once

#include <cmath>
#include <sampan/core/element.hpp>

namespace sampan::detail::functor {

template <class C>
SAMPAN_HD int count_non_finite_corners(const C* box) {
  int count = 0;
  for (int corner = 0; corner < 4; ++corner) count += is_finite(box[corner]) ? 0 : 1;
  return count;
}

/// How much of axis 0 (x) or 1 (y) two boxes share; not positive if nothing.
SAMPAN_HD float shared_extent(const float* a, const float* b, int axis) {
  return (a[axis + 2] < b[axis + 2] ? a[axis + 2] : b[axis + 2]) - (a[axis] > b[axis] ? a[axis] : b[axis]);
}

/// The IoU; zero if either box has no area. The areas are products of floats, which double holds exactly, so a fused
/// multiply-add changes no bit, and every device breaks a near tie the same way.
SAMPAN_HD float box_overlap(const float* a, const float* b) {
  const float height = shared_extent(a, b, 1);
  if (!(height > 0)) return 0;
  const float width = shared_extent(a, b, 0);
  if (!(width > 0)) return 0;
  const double shared = static_cast<double>(width) * height;
  const double both =
      static_cast<double>(a[2] - a[0]) * (a[3] - a[1]) + static_cast<double>(b[2] - b[0]) * (b[3] - b[1]);
  return static_cast<float>(shared / (both - shared));
}

/// A box's two numbers on one axis: its low and high edges, or its coded centre and size.
template <class C>
struct AxisPair {
  C first;
  C second;
};

/// Codes one axis of a box against a prior.
template <class C>
struct AxisCoder {
  C centre;  ///< the prior's
  C size;
  C centre_variance;
  C size_variance;

  SAMPAN_HD AxisPair<C> encode(AxisPair<C> edges) const {
    return {((edges.first + edges.second) / 2 - centre) / (size * centre_variance),
            std::log(std::abs((edges.second - edges.first) / size)) / size_variance};
  }
  SAMPAN_HD AxisPair<C> encode_backward(AxisPair<C> edges, AxisPair<C> dcode) const {
    const C shift = dcode.first / (2 * size * centre_variance);
    const C stretch = dcode.second / ((edges.second - edges.first) * size_variance);
    return {shift - stretch, shift + stretch};
  }

  SAMPAN_HD C half_size(AxisPair<C> code) const { return std::exp(code.second * size_variance) * size / 2; }
  SAMPAN_HD AxisPair<C> decode(AxisPair<C> code) const {
    const C middle = centre + code.first * centre_variance * size;
    const C half = half_size(code);
    return {middle - half, middle + half};
  }
  SAMPAN_HD AxisPair<C> decode_backward(AxisPair<C> code, AxisPair<C> dedges) const {
    return {(dedges.first + dedges.second) * centre_variance * size,
            (dedges.second - dedges.first) * half_size(code) * size_variance};
  }
};

/// The priors and the variances.
template <class C>
struct PriorCoding {
  const float* priors;  ///< [count, 4]
  Index count;
  AxisPair<C> x_variances;
  AxisPair<C> y_variances;

  SAMPAN_HD AxisCoder<C> coder(Index prior, int axis) const {
    const C low = priors[prior * 4 + axis];
    const C high = priors[prior * 4 + axis + 2];
    const AxisPair<C> variances = axis == 0 ? x_variances : y_variances;
    return {(low + high) / 2, high - low, variances.first, variances.second};
  }
};

/// An EachItem body over the rows of [..., priors, 4]: y = encode(x) or decode(x), or with `dy`, the gradient of x.
template <class C>
struct CodeBox {
  PriorCoding<C> coding;
  bool decodes;
  const C* x;
  const C* dy;  ///< optional
  C* out;

  SAMPAN_HD void operator()(Index row) const {
    for (int axis = 0; axis < 2; ++axis) {
      const AxisCoder<C> coder = coding.coder(row % coding.count, axis);
      const Index at = row * 4 + axis;
      const AxisPair<C> given{x[at], x[at + 2]};
      AxisPair<C> result{};
      if (dy == nullptr) {
        result = decodes ? coder.decode(given) : coder.encode(given);
      } else {
        const AxisPair<C> gradient{dy[at], dy[at + 2]};
        result = decodes ? coder.decode_backward(given, gradient) : coder.encode_backward(given, gradient);
      }
      out[at] = result.first;
      out[at + 2] = result.second;
    }
  }
};

}  // namespace sampan::detail::functor
