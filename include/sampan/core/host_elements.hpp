// Reordering and converting host arrays whose element type is known only at run time.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <sampan/core/array.hpp>
#include <string>

namespace sampan::detail {

/// Calls `function` with a value of the element type.
template <class Function>
auto with_element_type(DType dtype, const Function& function) {
  switch (dtype) {
    case DType::f32:
      return function(float{});
    case DType::f64:
      return function(double{});
    case DType::bf16:
      return function(bfloat16{});
    case DType::f16:
      return function(float16{});
    case DType::u8:
      return function(std::uint8_t{});
    case DType::i8:
      return function(std::int8_t{});
    case DType::i16:
      return function(std::int16_t{});
    case DType::i32:
      return function(std::int32_t{});
    case DType::i64:
      return function(std::int64_t{});
    case DType::boolean:
      break;
  }
  return function(bool{});
}

inline bool is_floating(DType dtype) {
  return with_element_type(dtype, []<class T>(T) { return Floating<T>; });
}

/// The same elements with the same strides, where the host can read them. It waits for a GPU.
inline Array seen_from_host(const Array& array) {
  if (array.memory().is_host()) return array;
  Index span = array.size() > 0 ? 1 : 0;
  for (int axis = 0; axis < array.rank() && span > 0; ++axis) span += (array.dims()[axis] - 1) * array.strides()[axis];
  return array.view({span}, {1}).copied_to(Cpu::memory()).view(array.dims(), array.strides());
}

/// Calls `function(element, i)` for `count` elements of a strided array, from row-major position `first` on.
template <class Function>
void for_each_element(const Array& strided, Index first, Index count, const Function& function) {
  const Array rows = strided.rank() > 0 ? strided : strided.reshaped({1});
  const int last_axis = rows.rank() - 1;
  const Index step = rows.strides()[last_axis];
  with_element_type(rows.dtype(), [&]<class T>(T) {
    for (Index done = 0; done < count;) {
      T* row = rows.data<T>();
      Index rest = first + done;
      const Index run = std::min(count - done, rows.dims().back() - rest % rows.dims().back());
      for (int axis = last_axis; axis >= 0; --axis) {
        row += rest % rows.dims()[axis] * rows.strides()[axis];
        rest /= rows.dims()[axis];
      }
      for (Index i = 0; i < run; ++i) function(row[i * step], done + i);
      done += run;
    }
  });
}

/// Copies `count` elements of a strided array, from row-major position `first` on, to consecutive places.
inline void gather_elements(const Array& from, Index first, Index count, void* to) {
  for_each_element(from, first, count, [to]<class T>(T& element, Index i) { static_cast<T*>(to)[i] = element; });
}

/// Calls `function(value, i)` for each element of an array on any device, in row-major order.
template <class Function>
void for_each_value(const Array& array, const Function& function) {
  for_each_element(seen_from_host(array), 0, array.size(),
                   [&](const auto& element, Index i) { function(convert<double>(element), i); });
}

/// The reverse of gather_elements.
inline void scatter_elements(const void* from, const Array& to, Index first, Index count) {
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

/// Converts between two contiguous arrays of one size and different types. Describes the first element that does not
/// fit, if there is one.
inline std::optional<std::string> convert_elements(const Array& from, const Array& to) {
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
