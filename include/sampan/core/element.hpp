// What a tensor can hold, and the types in which each element type is computed.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <sampan/core/exact_math.hpp>
#include <sampan/core/small_float.hpp>
#include <string_view>
#include <type_traits>

namespace sampan {
namespace detail {

template <class T, class... Choices>
concept OneOf = (std::same_as<T, Choices> || ...);

}  // namespace detail

/// The element types that have gradients.
template <class T>
concept Floating = detail::OneOf<T, float, double, bfloat16, float16>;

/// The element types of labels, indices and raw pixels.
template <class T>
concept Integer = detail::OneOf<T, std::uint8_t, std::int8_t, std::int16_t, std::int32_t, std::int64_t>;

/// Everything that a tensor can hold.
template <class T>
concept Element = Floating<T> || Integer<T> || std::same_as<T, bool>;

/// A plain C++ number, as it stands beside a tensor in `x * 2`.
template <class T>
concept Number = std::is_arithmetic_v<T>;

/// The type in which arithmetic on `T` is done and accumulated. Also the type of the parameters that meet it.
template <Element T>
using Compute =
    std::conditional_t<std::same_as<T, double>, double, std::conditional_t<Floating<T>, float, std::int64_t>>;

/// An element type as a run-time value.
enum class DType : std::uint8_t { f32, f64, bf16, f16, u8, i8, i16, i32, i64, boolean };

namespace detail {

template <class T, class... Ordered>
constexpr DType position_among() {
  std::uint8_t position = 0;
  static_cast<void>(((std::same_as<T, Ordered> || (++position, false)) || ...));
  return static_cast<DType>(position);
}

}  // namespace detail

/// The DType of an element type.
template <Element T>
inline constexpr DType dtype_of = detail::position_among<T, float, double, bfloat16, float16, std::uint8_t, std::int8_t,
                                                         std::int16_t, std::int32_t, std::int64_t, bool>();

/// Bytes an element.
constexpr std::size_t size_of(DType dtype) {
  constexpr std::array<std::size_t, 10> sizes{4, 8, 2, 2, 1, 1, 2, 4, 8, 1};
  return sizes[static_cast<std::size_t>(dtype)];
}

constexpr std::string_view name_of(DType dtype) {
  constexpr std::array names{"float", "double", "bfloat16", "float16", "uint8",
                             "int8",  "int16",  "int32",    "int64",   "bool"};
  return names[static_cast<std::size_t>(dtype)];
}

namespace detail {

template <class T>
concept SmallFloat = OneOf<T, bfloat16, float16>;

// Variables, because device code cannot call the functions of std::numeric_limits.
template <class T>
inline constexpr T lowest =
    std::numeric_limits<T>::has_infinity ? -std::numeric_limits<T>::infinity() : std::numeric_limits<T>::lowest();
template <class T>
inline constexpr T highest =
    std::numeric_limits<T>::has_infinity ? std::numeric_limits<T>::infinity() : std::numeric_limits<T>::max();

/// A cast that is defined for every value: reals saturate on their way to an integer, and NaN becomes 0.
template <class To, class From>
SAMPAN_HD To convert(From value) {
  if constexpr (std::same_as<To, From>) {
    return value;
  } else if constexpr (SmallFloat<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (SmallFloat<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (Integer<To> && std::floating_point<From>) {
    if (is_nan(value)) return To{0};
    if (value >= static_cast<From>(highest<To>)) return highest<To>;
    return value > static_cast<From>(lowest<To>) ? static_cast<To>(value) : lowest<To>;
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace detail
}  // namespace sampan
