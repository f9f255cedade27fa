// The type that tells a mask of padded sequences from any other with two axes.
#pragma once

#include <sampan/tensor/tensor.hpp>
#include <utility>

namespace sampan {

/// What `item_mask` gives: a bool tensor that attention knows to be [batch, keys].
template <AnyDevice Device = Cpu>
class ItemMask : public Tensor<Shape<dyn, dyn>, bool, Device> {
  using Plain = Tensor<Shape<dyn, dyn>, bool, Device>;

 public:
  ItemMask() = default;
  explicit ItemMask(Plain mask) : Plain(std::move(mask)) {}

  /// As in `mask = mask && other`.
  ItemMask& operator=(Plain mask) & {
    Plain::operator=(std::move(mask));
    return *this;
  }
};

namespace detail {
template <class X>
concept AnyItemMask = std::same_as<X, ItemMask<typename X::DeviceType>>;
}  // namespace detail

}  // namespace sampan
