// The family of exceptions, and how their messages are put together.
#pragma once

#include <array>
#include <charconv>
#include <concepts>
#include <sampan/core/config.hpp>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace sampan {

/// The base of everything that Sampan throws.
struct SAMPAN_VISIBLE Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Extents known only at run time do not fit together.
struct SAMPAN_VISIBLE ShapeError : Error {
  using Error::Error;
};

/// An option, an index or a label is outside its range.
struct SAMPAN_VISIBLE ValueError : Error {
  using Error::Error;
};

/// A gradient cannot be computed, or would be wrong.
struct SAMPAN_VISIBLE AutogradError : Error {
  using Error::Error;
};

/// A file cannot be read or written, or does not hold what it should.
struct SAMPAN_VISIBLE IoError : Error {
  using Error::Error;
};

/// A device is missing, failed, or is not the one that holds the other operands.
struct SAMPAN_VISIBLE DeviceError : Error {
  using Error::Error;
};

/// An allocation failed. Nothing was changed, and smaller requests can still succeed.
struct SAMPAN_VISIBLE OutOfMemory : Error {
  using Error::Error;
};

namespace detail {

SAMPAN_NOINLINE inline void append(std::string& out, std::string_view piece) { out += piece; }

// std::to_chars ignores the locale, which belongs to the application.
template <class Number>
  requires std::is_arithmetic_v<Number>
SAMPAN_NOINLINE void append(std::string& out, Number number) {
  std::array<char, 32> digits{};
  out.append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), +number).ptr);
}

template <class Printable>
  requires requires(const Printable& piece) { piece.to_string(); }
void append(std::string& out, const Printable& piece) {
  out += piece.to_string();
}

/// Joins strings, numbers and anything with a `to_string()`.
template <class... Pieces>
SAMPAN_NOINLINE __attribute__((cold)) std::string text(const Pieces&... pieces) {
  std::string out;
  (append(out, pieces), ...);
  return out;
}

/// Throws `Exception` with the joined pieces. Taking them by value lets string literals of all lengths share one
/// instantiation.
template <std::derived_from<Error> Exception, class... Pieces>
[[noreturn]] SAMPAN_NOINLINE __attribute__((cold)) void fail(Pieces... pieces) {  // NOLINT(performance-*-value-param)
  throw Exception(text(pieces...));
}

}  // namespace detail
}  // namespace sampan
