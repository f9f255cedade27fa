// The family of exceptions, and how their messages are put together.
#pragma once

#include <array>
#include <charconv>
#include <concepts>
#include <cstddef>
#include <initializer_list>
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

/// Refers to one part of a message: a string, a number or anything with a `to_string()`. It hides the part's type, so
/// that a new message compiles to little more than a list.
class Piece {
 public:
  explicit Piece(std::string_view string) : data_(string.data()), size_(string.size()) {}
  template <class Number>
    requires std::is_arithmetic_v<Number>
  explicit Piece(const Number& number) : data_(&number), append_(append_number<Number>) {}
  template <class Printable>
    requires requires(const Printable& value) { value.to_string(); }
  explicit Piece(const Printable& value) : data_(&value), append_(append_printable<Printable>) {}

  static std::string join(std::initializer_list<Piece> pieces);

 private:
  // std::to_chars ignores the locale, which belongs to the application.
  template <class Number>
  static void append_number(std::string& out, const void* number) {
    std::array<char, 32> digits{};
    char* const first = digits.data();
    out.append(first, std::to_chars(first, first + digits.size(), +*static_cast<const Number*>(number)).ptr);
  }
  template <class Printable>
  static void append_printable(std::string& out, const void* value) {
    out += static_cast<const Printable*>(value)->to_string();
  }

  const void* data_;
  std::size_t size_ = 0;
  void (*append_)(std::string& out, const void* data) = nullptr;  ///< null for a string
};

/// Joins the pieces.
template <class... Pieces>
SAMPAN_NOINLINE __attribute__((cold)) std::string text(const Pieces&... pieces) {
  return Piece::join({Piece(pieces)...});
}

template <class Exception>
[[noreturn]] SAMPAN_NOINLINE __attribute__((cold)) void throw_joined(std::initializer_list<Piece> pieces) {
  throw Exception(Piece::join(pieces));
}

/// Throws `Exception` with the joined pieces. Taking them by value lets string literals of all lengths share one
/// instantiation.
template <std::derived_from<Error> Exception, class... Pieces>
[[noreturn]] SAMPAN_NOINLINE __attribute__((cold)) void fail(Pieces... pieces) {  // NOLINT(performance-*-value-param)
  throw_joined<Exception>({Piece(pieces)...});
}

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/core/impl/error.ipp>
#endif
