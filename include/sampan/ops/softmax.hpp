// Softmax along one axis.
#pragma once

#include <sampan/ops/reshape.hpp>

namespace sampan {
namespace detail {
template <int Axis, AnyTensor X>
auto apply_softmax(const X& x, bool logarithm);
}  // namespace detail

/// exp(x), scaled to sum to one along an axis; by default, the last.
template <int Axis = -1, AnyTensor X>
auto softmax(const X& x) {
  return detail::apply_softmax<Axis>(x, false);
}

/// The logarithm of softmax, without its overflow and underflow.
template <int Axis = -1, AnyTensor X>
auto log_softmax(const X& x) {
  return detail::apply_softmax<Axis>(x, true);
}

namespace detail {

namespace op {

/// Along the last axis.
template <Floating T, AnyDevice Device>
struct Softmax {
  using Result = ResultType<T, Device>;
  static constexpr const char* name = "softmax";
  bool logarithm;
  SAMPAN_ATTRIBUTES(logarithm)

  Array forward(ForwardStep& step) const {
    const auto device = step.device<Device>();
    const Array x = contiguous<T>(device, step.input(0));
    Array y = allocate<T>(device, x.dims());
    launch(device,
           SoftmaxForward<T>{x.dims().product(0, x.rank() - 1), x.dims().back(), logarithm, x.data<T>(), y.data<T>()});
    step.keep({&y});
    return y;
  }

  void backward(BackwardStep& step) const {
    const auto device = step.device<Device>();
    const Dims& dims = step.dims(0);
    Array dx = allocate<T>(device, dims);
    launch(device, SoftmaxBackward<T>{dims.product(0, dims.rank() - 1), dims.back(), logarithm, step.kept(0).data<T>(),
                                      step.gradient().data<T>(), dx.data<T>()});
    step.give(0, std::move(dx));
  }
};

}  // namespace op

SAMPAN_OPERATION(op::Softmax<float, Cpu>);

template <int Axis, AnyTensor X>
auto apply_softmax(const X& x, bool logarithm) {
  static_assert(FloatingTensor<X>, "softmax needs floating-point elements: convert the tensor with cast<float>");
  const auto rows = transpose<Axis, -1>(x);
  return transpose<Axis, -1>(tensor_like<std::remove_const_t<decltype(rows)>>(
      apply(op::Softmax<ElementOf<X>, DeviceOf<X>>{logarithm}, {&value_of(rows)})));
}

}  // namespace detail
}  // namespace sampan
