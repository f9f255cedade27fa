// Checks of the options and the data whose range is known.
#pragma once

#include <sampan/core/error.hpp>
#include <sampan/core/exact_math.hpp>
#include <sampan/engine/array_math.hpp>
#include <sampan/engine/problems/check_range.hpp>

namespace sampan::detail {

inline double checked_finite(const char* operation, const char* option, double value) {
  if (!is_finite(value)) fail<ValueError>(operation, ": ", option, " must be finite, but it is ", value);
  return value;
}

inline double checked_not_negative(const char* operation, const char* option, double value) {
  if (checked_finite(operation, option, value) < 0) {
    fail<ValueError>(operation, ": ", option, " cannot be negative, but it is ", value);
  }
  return value;
}

/// For a number that fills elements of type `T`, which must hold it: as uint8, -1 would silently be 0.
template <Element T>
double checked_filler(const char* operation, double value) {
  if constexpr (!Floating<T>) {
    if (is_nan(value) || convert<double>(convert<T>(value)) != value) {
      fail<ValueError>(operation, ": the value ", value, " does not fit ", name_of(dtype_of<T>),
                       ": widen the tensor with cast");
    }
  }
  return value;
}

/// As CheckRange; a GPU reports it at the next read. `values` may be absent.
template <std::floating_point C, AnyDevice Device>
void check_range(Device device, const KnownRange& range, const Array& values) {
  if (!values.defined()) return;
  const Array dense = contiguous<C>(device, values);
  launch(device, CheckRange<C>{range, dense.size(), dense.data<C>()});
}

}  // namespace sampan::detail
