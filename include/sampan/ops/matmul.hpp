// The matrix product.
#pragma once

#include <sampan/ops/product.hpp>
#include <sampan/ops/reshape.hpp>

namespace sampan {

namespace diagnostic {
struct MatmulInnerExtent;
struct MatmulBatch;
}  // namespace diagnostic

namespace detail {
namespace op {
template <Floating T, AnyDevice Device>
struct Matmul;
}  // namespace op

template <class A, class B>
struct MatmulRule;

/// Either can be a vector, so that the message shows the extents that the caller knows.
void check_matmul(const Dims& a, const Dims& b);
}  // namespace detail

/// [..., m, k] times [..., k, n], with the leading axes broadcast. A vector stands for one row on the left and for
/// one column on the right, and the result lacks that axis. It takes no integer tensors. On the CPU, sums are taken in
/// blocks of 2,048 terms for each lane, and on AVX-512 BF16 a product in bfloat16 takes subnormal numbers for zero.
template <AnyTensor A, AnyTensor B>
auto matmul(const A& a, const B& b) {
  detail::require_same_kind<A, B>();
  static_assert(FloatingTensor<A>, "matmul needs floating-point elements: convert the tensors with cast<float>");
  static_assert(A::rank >= 1 && B::rank >= 1, "matmul takes no scalars: use *");
  detail::check_matmul(detail::value_of(a).dims(), detail::value_of(b).dims());
  if constexpr (B::rank == 1) {
    return squeeze<-1>(matmul(a, unsqueeze<1>(b)));
  } else if constexpr (A::rank == 1) {
    return squeeze<-2>(matmul(unsqueeze<0>(a), b));
  } else {
    return detail::tensor_like<A, detail::ShapeFrom<detail::MatmulRule<detail::ShapeOf<A>, detail::ShapeOf<B>>>>(
        detail::apply(detail::op::Matmul<detail::ElementOf<A>, detail::DeviceOf<A>>{},
                      {&detail::value_of(a), &detail::value_of(b)}));
  }
}

namespace detail {

constexpr Dims batch_dims(const Dims& dims) { return dims.without(dims.rank() - 1).without(dims.rank() - 2); }

constexpr Dims with_matrix(Dims batch, Index rows, Index columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return batch;
}

template <class A, class B>
struct MatmulRule {
  static constexpr Dims dims() {
    instantiate(require_extent<diagnostic::MatmulInnerExtent, extent_of<B, -2>, extent_of<A, -1>>);
    instantiate(
        require_shapes<diagnostic::MatmulBatch, A, B, can_broadcast(batch_dims(A::dims()), batch_dims(B::dims()))>);
    return with_matrix(broadcast_dims(batch_dims(A::dims()), batch_dims(B::dims())), extent_of<A, -2>,
                       extent_of<B, -1>);
  }
};

/// a b, with the batch axes broadcast. Against a single matrix, a whole batch is one tall product.
template <Floating T, AnyDevice Device>
Array broadcast_product(Device device, const Array& a, const Array& b) {
  if (b.rank() == 2)
    return product<T>(device, as_rows<T>(device, a), b).reshaped(a.dims().with(a.rank() - 1, b.dims()[1]));
  const Dims batch = broadcast_dims(batch_dims(a.dims()), batch_dims(b.dims()));
  const auto spread = [&](const Array& array) {
    return array.broadcast(with_matrix(batch, array.dims()[array.rank() - 2], array.dims().back()));
  };
  return product<T>(device, spread(a), spread(b));
}

namespace op {

template <Floating T, AnyDevice Device>
struct Matmul {
  using Result = ResultType<T, Device>;
  static constexpr const char* name = "matmul";

  Array forward(ForwardStep& step) const {
    const auto device = step.device<Device>();
    step.keep({keep_if(step.wants(1), step.input(0)), keep_if(step.wants(0), step.input(1))});
    return broadcast_product<T>(device, step.input(0), step.input(1));
  }

  void backward(BackwardStep& step) const {
    const auto device = step.device<Device>();
    const Array& dy = step.gradient();
    if (step.wants(0))
      step.give(0, sum_to<T>(device, broadcast_product<T>(device, dy, transposed(step.kept(1))), step.dims(0)));
    if (!step.wants(1)) return;
    if (step.dims(1).rank() == 2) {
      step.give(1, product<T>(device, transposed(as_rows<T>(device, step.kept(0))), as_rows<T>(device, dy)));
    } else {
      step.give(1, sum_to<T>(device, broadcast_product<T>(device, transposed(step.kept(0)), dy), step.dims(1)));
    }
  }
};

}  // namespace op

SAMPAN_OPERATION(op::Matmul<float, Cpu>);

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/ops/impl/matmul.ipp>
#endif
