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

bool is_floating(DType dtype);

/// The same elements with the same strides, where the host can read them. It waits for a GPU.
Array seen_from_host(const Array& array);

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
void gather_elements(const Array& from, Index first, Index count, void* to);

/// Calls `function(value, i)` for each element of an array on any device, in row-major order.
template <class Function>
void for_each_value(const Array& array, const Function& function) {
  for_each_element(seen_from_host(array), 0, array.size(),
                   [&](const auto& element, Index i) { function(convert<double>(element), i); });
}

/// The reverse of gather_elements.
void scatter_elements(const void* from, const Array& to, Index first, Index count);

/// Converts between two contiguous arrays of one size and different types. Describes the first element that does not
/// fit, if there is one.
std::optional<std::string> convert_elements(const Array& from, const Array& to);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/core/impl/host_elements.ipp>
#endif
