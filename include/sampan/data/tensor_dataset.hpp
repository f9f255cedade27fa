// A data set over tensors that are already in memory.
#pragma once

#include <cstddef>
#include <sampan/data/dataset.hpp>
#include <sampan/data/field_layout.hpp>
#include <sampan/tensor/tensor.hpp>
#include <span>
#include <tuple>

namespace sampan {
namespace detail {

Array gather_host_rows(const Array& source, std::span<const Index> indices);

}  // namespace detail

namespace data {

/// Sample i is row i of each tensor. The elements are shared with the tensors, not copied.
template <AnyTensor... Tensors>
class TensorDataset final {
  static_assert(sizeof...(Tensors) > 0 && ((Tensors::rank > 0) && ...),
                "a TensorDataset needs tensors whose first axis counts the samples");
  static_assert((std::same_as<detail::DeviceOf<Tensors>, Cpu> && ...),
                "samples stay on the Cpu; give the DataLoader the device");

 public:
  explicit TensorDataset(const Tensors&... tensors) : tensors_(tensors.detach()...) {
    for (const Dims& dims : {tensors.dims()...}) {
      if (dims[0] == size()) continue;
      detail::fail<ShapeError>("TensorDataset: the first axis counts the samples, so it must have one extent, but got ",
                               std::get<0>(tensors_).dims(), " and ", dims);
    }
  }

  Index size() const { return std::get<0>(tensors_).dims()[0]; }

  /// A tuple of views, one row of each tensor.
  auto operator[](Index index) const {
    detail::check_sample("TensorDataset", index, size());
    return std::apply([&](const auto&... tensor) { return std::tuple(row(tensor, index)...); }, tensors_);
  }

  /// A tuple of new tensors that hold these rows.
  auto gather(std::span<const Index> indices) const {
    for (const Index index : indices) detail::check_sample("TensorDataset", index, size());
    return std::apply([&](const auto&... tensor) { return std::tuple(rows(tensor, indices)...); }, tensors_);
  }

 private:
  template <AnyTensor X>
  static auto row(const X& tensor, Index index) {
    const detail::Array& all = detail::value_of(tensor).array;
    return detail::tensor_like<X, detail::WithoutAxis<detail::ShapeOf<X>, 0>>(
        {all.view(all.dims().without(0), all.strides().without(0), index * all.strides()[0])});
  }

  template <AnyTensor X>
  static auto rows(const X& tensor, std::span<const Index> indices) {
    return detail::tensor_like<X, detail::WithExtent<detail::ShapeOf<X>, 0, dyn>>(
        {detail::gather_host_rows(detail::value_of(tensor).array, indices)});
  }

  std::tuple<Tensor<detail::ShapeOf<Tensors>, detail::ElementOf<Tensors>>...> tensors_;
};

}  // namespace data
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/data/impl/tensor_dataset.ipp>
#endif
