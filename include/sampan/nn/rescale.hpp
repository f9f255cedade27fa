// Layers that give channels-last images another height and width.
#pragma once

#include <sampan/ops/rescale.hpp>
#include <sampan/tensor/members.hpp>

namespace sampan::nn {

/// `Factor` times the height and the width.
template <Index Factor>
struct Upsample2d {
  Interpolation interpolation = Interpolation::nearest;
  SAMPAN_MEMBERS()

  auto operator()(const AnyTensor auto& x) const { return upsample2d<Factor>(x, interpolation); }
};

/// `adaptive_avg_pool2d` as a layer.
template <Index Rows, Index Columns = Rows>
struct AdaptiveAvgPool2d {
  auto operator()(const AnyTensor auto& x) const { return adaptive_avg_pool2d<Rows, Columns>(x); }
};

/// `adaptive_max_pool2d` as a layer. Equal values share the gradient, though not always evenly.
template <Index Rows, Index Columns = Rows>
struct AdaptiveMaxPool2d {
  auto operator()(const AnyTensor auto& x) const { return adaptive_max_pool2d<Rows, Columns>(x); }
};

}  // namespace sampan::nn
