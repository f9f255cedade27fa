// What travels between a pipeline's stages, and the ways between that and static types.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <sampan/ops/convert.hpp>
#include <sampan/tensor/members.hpp>
#include <sampan/tensor/ragged.hpp>
#include <tuple>
#include <utility>
#include <vector>

namespace sampan::detail {

/// A micro-batch's activations, or their gradients in the same order.
struct Parcel {
  struct Item {
    Array array;  ///< contiguous, or absent
    bool needs_gradient = false;
  };

  std::vector<Item> items;
  std::uint64_t seed = 0;  ///< of the micro-batch's random streams, which the first stage chooses
};

/// In place of a stage's device: tensors stay where they are.
struct NoDevice {};

template <class X>
concept TupleOfParts = TupleLike<X> && requires(const X& parts) { std::get<0>(parts); };

template <class X>
inline constexpr bool is_pair = false;
template <class First, class Second>
inline constexpr bool is_pair<std::pair<First, Second>> = true;

/// `x` with all its tensors on `device`. Anything else passes as it is.
template <class Device, class X>
auto placed_on([[maybe_unused]] Device device, const X& x) {
  if constexpr (AnyTensor<X> && AnyDevice<Device>) {
    return x.defined() ? to_device(x, device) : Tensor<ShapeOf<X>, ElementOf<X>, Device>{};
  } else if constexpr (AnyTensor<X>) {
    return tensor_like<X>(optional_value_of(x));
  } else if constexpr (AnyRagged<X>) {
    return x.with_values(detail::placed_on(device, x.values()));
  } else if constexpr (is_pair<X>) {
    return std::pair{detail::placed_on(device, x.first), detail::placed_on(device, x.second)};
  } else if constexpr (TupleOfParts<X> && Iterable<X>) {
    return std::apply([&](const auto&... part) { return std::array{detail::placed_on(device, part)...}; }, x);
  } else if constexpr (TupleOfParts<X>) {
    return std::apply([&](const auto&... part) { return std::make_tuple(detail::placed_on(device, part)...); }, x);
  } else {
    return x;
  }
}

/// Lists the tensors in a stage's result, with contiguous arrays.
template <class X>
void pack(const X& x, std::vector<Value>& values) {
  if constexpr (AnyTensor<X>) {
    Value& value = values.emplace_back(optional_value_of(x));
    if (x.defined()) value.array = contiguous<ElementOf<X>>(x.device(), value.array);
  } else if constexpr (AnyRagged<X>) {
    detail::pack(x.values(), values);
    values.push_back({Array::from_host(Cpu::memory(), DType::i64, Dims{x.size()}, x.lengths().to_vector().data())});
  } else {
    static_assert(TupleOfParts<X>,
                  "a stage must hand on tensors or ragged tensors, alone or in a std::tuple, std::pair or std::array");
    std::apply([&](const auto&... part) { (detail::pack(part, values), ...); }, x);
  }
}

Parcel parcel_of(const std::vector<Value>& values, std::uint64_t seed);

/// Undoes `pack`. A tensor that needs a gradient becomes a leaf, at which this stage's backward pass ends.
class Unpacker {
 public:
  Unpacker() = default;
  explicit Unpacker(Parcel parcel) : items_(std::move(parcel.items)) {}

  template <class X, class Device>
  X take(Device device) {
    X x{};
    fill(x, device);
    return x;
  }

  /// One for each item that has been taken; null unless it needs a gradient.
  const std::vector<std::shared_ptr<Leaf>>& leaves() const { return leaves_; }

 private:
  template <class X, class Device>
  void fill(X& x, [[maybe_unused]] Device device) {
    if constexpr (AnyTensor<X>) {
      using T = ElementOf<X>;
      Node::Accumulate accumulate = nullptr;
      if constexpr (Floating<T>) accumulate = accumulate_gradient<T, DeviceOf<X>>;
      Memory* memory = nullptr;
      if constexpr (AnyDevice<Device>) {
        memory = &device.memory();
      } else if (const Array& array = next_item().array;
                 array.defined() && array.memory().is_host() != std::same_as<DeviceOf<X>, Cpu>) {
        memory = &DeviceOf<X>{}.memory();  // it has come from another process
      }
      x = tensor_like<X>(take_value(dtype_of<T>, ShapeOf<X>::dims(), memory, accumulate));
    } else if constexpr (AnyRagged<X>) {
      const auto values = take<typename X::Values>(device);
      x = X(values, Lengths(take<Tensor<Shape<dyn>, Index>>(Cpu{}).to_vector()));
    } else {
      std::apply([&](auto&... part) { (fill(part, device), ...); }, x);
    }
  }

  Parcel::Item& next_item();
  Value take_value(DType dtype, const Dims& pattern, Memory* memory, Node::Accumulate accumulate);

  std::vector<Parcel::Item> items_;
  std::vector<std::shared_ptr<Leaf>> leaves_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/pipeline/impl/parcel.ipp>
#endif
