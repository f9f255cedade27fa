// Arrays as cuDNN needs them: of the type that it computes in, and aligned for its tensor-core kernels. An array that
// is both already is used where it lies.
#pragma once

#include <cstdint>
#include <optional>
#include <sampan/engine/cuda/for_each.cuh>

namespace sampan::detail::nvidia {

template <class To, class From>
struct ConvertElement {
  const From* from;
  To* to;

  SAMPAN_DEVICE void operator()(Index at) const { to[at] = convert<To>(from[at]); }
};

template <class To, class From>
void convert_elements(Cuda device, Index count, const From* from, To* to) {
  if constexpr (std::same_as<To, From>) {
    device.memory().copy(to, from, static_cast<std::size_t>(count) * sizeof(To));
  } else {
    for_each_index(device, count, ConvertElement<To, From>{from, to});
  }
}

/// Stands in for `count` elements at `original`, which is const for an input. An output needs commit().
template <class Staging, class T>
class Staged {
 public:
  using Pointer = std::conditional_t<std::is_const_v<T>, const Staging*, Staging*>;

  Staged(Cuda device, T* original, Index count) : device_(device), original_(original), count_(count) {
    if constexpr (std::same_as<Staging, std::remove_const_t<T>>) {
      data_ = original;
      if (reinterpret_cast<std::uintptr_t>(original) % 16 == 0) return;
    }
    Staging* const copy = copy_.emplace(count, device.memory()).data();
    data_ = copy;
    if constexpr (std::is_const_v<T>) convert_elements(device, count, original, copy);
  }

  Pointer data() const { return data_; }
  void commit() const {
    if (copy_) convert_elements(device_, count_, data_, original_);
  }

 private:
  Cuda device_;
  T* original_;
  Index count_;
  std::optional<Scratch<Staging>> copy_;
  Pointer data_ = nullptr;
};

}  // namespace sampan::detail::nvidia
