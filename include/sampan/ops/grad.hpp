// A gradient as a tensor, which can be differentiated again.
#pragma once

#include <sampan/ops/graph_builder.hpp>
#include <type_traits>

namespace sampan {

/// Options of grad.
struct GradOptions {
  /// Records how the gradient is computed, so that it can be part of a loss. The graph of `y` is then kept too.
  bool create_graph = false;
  /// Keeps what backward needs, so that it can run through the same operations again.
  bool keep_graph = false;
};

/// The gradient of the scalar `y` with respect to `x`: an input, a parameter, or a result on the way to `y`. It leaves
/// no gradient on any tensor. `create_graph` goes through linear layers, element-wise operations, casts, reshapes and
/// reductions; any other operation between `x` and `y` is an AutogradError that names it. Without
/// `create_graph`, backward refuses a loss that is computed from the result, unless that is detached.
///
/// Softmax and log_softmax do not count as element-wise; group_norm, the element-wise losses and your own formulas for
/// `elementwise` do. A recorded gradient is computed in double if `x` or `y` holds that, and else in float. Its steps
/// are not fused, so it costs more time and memory than a plain one.
template <FloatingTensor Y, FloatingTensor X>
auto grad(const Y& y, const X& x, GradOptions options = {}) {
  static_assert(Y::rank == 0, "grad needs a scalar y: reduce it with sum or mean");
  detail::require_same_device<Y, X>();
  using T = detail::ElementOf<X>;
  using Device = detail::DeviceOf<X>;
  const detail::Value& root = detail::value_of(y);
  const detail::Value& target = detail::value_of(x);

  detail::Value gradient;
  const GradMode recording(options.create_graph);
  if (options.create_graph) {
    using C = std::common_type_t<Compute<T>, Compute<detail::ElementOf<Y>>>;
    gradient = detail::GraphBuilder<C, Device>(root, target).run({detail::filled<C>(y.device(), {}, 1)});
    if (gradient.array.defined()) gradient = detail::cast_value<T, C, Device>(gradient);
  } else {
    gradient.array =
        detail::GradPass(root, target).run(detail::filled<detail::ElementOf<Y>>(y.device(), {}, 1), options.keep_graph);
  }
  if (!gradient.array.defined()) gradient.array = detail::zeros<T>(x.device(), x.dims());
  detail::Value result = detail::apply(detail::op::Gradient<T, Device>{}, {&gradient, &target});
  result.from_gradient = !options.create_graph || root.from_gradient;
  return detail::tensor_like<X>(std::move(result));
}

}  // namespace sampan
