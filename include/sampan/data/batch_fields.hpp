// The three kinds of field in a batch: how each is measured, cut, and brought to a device without its graph.
#pragma once

#include <concepts>
#include <sampan/tensor/ragged.hpp>
#include <utility>
#include <vector>

namespace sampan::detail {

template <class>
inline constexpr bool is_std_vector = false;
template <class Item>
inline constexpr bool is_std_vector<std::vector<Item>> = true;

template <class F>
concept RowTensor = AnyTensor<F> && (F::rank > 0) && (extent_of<typename F::ShapeType, 0> == dyn);

template <class F>
Dims field_dims(const F& field) {
  if constexpr (AnyTensor<F>) {
    return value_of(field).dims();
  } else {
    return {field.size()};
  }
}

template <class F>
F field_rows(const F& field, Index start, Index count) {
  if constexpr (AnyTensor<F>) {
    return tensor_like<F>({value_of(field).array.sliced(0, start, count)});
  } else if constexpr (AnyRagged<F>) {
    const Lengths lengths = field.lengths().slice(start, start + count);
    return {field_rows(field.values(), field.lengths().offsets()[start], lengths.total()), lengths};
  } else {
    return F(field.begin() + start, field.begin() + start + count);
  }
}

template <AnyDevice Device, class F>
auto field_on([[maybe_unused]] Device device, const F& field) {
  if constexpr (AnyTensor<F>) {
    Array array = value_of(field).array;
    if constexpr (!std::same_as<DeviceOf<F>, Cpu> || !std::same_as<Device, Cpu>) {
      if (&array.memory() != &device.memory()) {
        array = contiguous<ElementOf<F>>(field.device(), array).copied_to(device.memory());
      }
    }
    return make_tensor<WithExtent<ShapeOf<F>, 0, dyn>, ElementOf<F>, Device>({std::move(array)});
  } else if constexpr (AnyRagged<F>) {
    return field.with_values(field_on(device, field.values()));
  } else {
    static_assert(is_std_vector<F>, "a batch's fields are tensors, ragged tensors and std::vectors");
    return field;
  }
}

}  // namespace sampan::detail
