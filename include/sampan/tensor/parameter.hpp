// The tensors that a module owns.
#pragma once

#include <concepts>
#include <sampan/tensor/owned_tensor.hpp>

namespace sampan {

/// A tensor that is trained. Copying it is deep, moving it keeps its identity, and `tie_to` shares it. A module
/// with ties is copied with `clone`. `target = net;` writes in place, and keeps the target's ties and frozen flags.
template <AnyShape S, Floating T = float, AnyDevice Device = Cpu>
class Parameter : public detail::OwnedTensor<S, T, Device, true> {
  static_assert(std::same_as<T, Compute<T>>, "parameters are float or double; feed the layer 16-bit input instead");

 public:
  using detail::OwnedTensor<S, T, Device, true>::OwnedTensor;

  /// A frozen parameter gets no gradient and no update. Gradients still flow through its layer.
  bool frozen() const { return !this->requires_grad(); }
  void set_frozen(bool frozen) {
    this->leaf("set_frozen").frozen = frozen;
    if (frozen) this->clear_grad();
  }
};

/// A tensor that is saved with its module but not trained, such as a running mean.
template <AnyShape S, Element T = float, AnyDevice Device = Cpu>
class Buffer : public detail::OwnedTensor<S, T, Device, false> {
 public:
  using detail::OwnedTensor<S, T, Device, false>::OwnedTensor;
};

namespace detail {

template <class>
inline constexpr bool is_parameter = false;
template <class S, class T, class Device>
inline constexpr bool is_parameter<Parameter<S, T, Device>> = true;

template <class>
inline constexpr bool is_buffer = false;
template <class S, class T, class Device>
inline constexpr bool is_buffer<Buffer<S, T, Device>> = true;

}  // namespace detail
}  // namespace sampan
