// The bodies of core/host_elements.hpp.
#pragma once

#include <sampan/core/host_elements.hpp>

namespace sampan::detail {

SAMPAN_BODY bool is_floating(DType dtype) {
  return with_element_type(dtype, []<class T>(T) { return Floating<T>; });
}

SAMPAN_BODY Array seen_from_host(const Array& array) {
  if (array.memory().is_host()) return array;
  Index span = array.size() > 0 ? 1 : 0;
  for (int axis = 0; axis < array.rank() && span > 0; ++axis) span += (array.dims()[axis] - 1) * array.strides()[axis];
  return array.view({span}, {1}).copied_to(Cpu::memory()).view(array.dims(), array.strides());
}

SAMPAN_BODY void gather_elements(const Array& from, Index first, Index count, void* to) {
  for_each_element(from, first, count, [to]<class T>(T& element, Index i) { static_cast<T*>(to)[i] = element; });
}

SAMPAN_BODY void scatter_elements(const void* from, const Array& to, Index first, Index count) {
  for_each_element(to, first, count,
                   [from]<class T>(T& element, Index i) { element = static_cast<const T*>(from)[i]; });
}

/// Whether `value` survives as a `T`: exactly in an integer, and without becoming infinite in a floating type.
template <Element T>
bool fits_in(double value) {
  const auto converted = static_cast<double>(convert<T>(value));
  if constexpr (Floating<T>) {
    return is_finite(converted) || !is_finite(value);
  } else {
    return is_finite(value) && converted == value && value < 0x1p63;
  }
}

SAMPAN_BODY std::optional<std::string> convert_elements(const Array& from, const Array& to) {
  // By way of double: twenty small loops to compile instead of a hundred. Only int64 values above 2^53 round on the
  // way, and no other type holds all of those either.
  constexpr Index block = 1024;
  std::array<double, block> values{};
  for (Index first = 0; first < from.size(); first += block) {
    const Index count = std::min(block, from.size() - first);
    with_element_type(from.dtype(), [&]<class T>(T) {
      std::transform(from.data<T>() + first, from.data<T>() + first + count, values.begin(),
                     [](T value) { return convert<double>(value); });
    });
    const Index stored = with_element_type(to.dtype(), [&]<class T>(T) {
      T* const out = to.data<T>() + first;
      Index i = 0;
      for (; i < count && fits_in<T>(values[i]); ++i) out[i] = convert<T>(values[i]);
      return i;
    });
    if (stored < count) {
      return text("element ", first + stored, " is ", values[stored], ", which does not fit in ", name_of(to.dtype()));
    }
  }
  return std::nullopt;
}

}  // namespace sampan::detail
