// Environment variables, read with errors that name them.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <initializer_list>
#include <optional>
#include <sampan/core/dims.hpp>
#include <sampan/core/error.hpp>
#include <sampan/io/files/printable.hpp>
#include <string>
#include <string_view>
#include <system_error>

namespace sampan::detail::environment {

std::string_view without_spaces(std::string_view text);

/// Unlike std::tolower, it ignores the locale.
std::string lowered(std::string_view text);

std::optional<Index> number_in(std::string_view text, Index least, Index most);

/// One that holds nothing but spaces counts as not set.
struct Variable {
  const char* name;
  std::string value;

  explicit Variable(const char* variable_name);

  explicit operator bool() const { return !value.empty(); }

  [[noreturn]] void refuse(std::string_view expected) const;
  Index number(Index least, Index most) const;
  std::uint16_t port_or(std::uint16_t usual) const;
  bool is_on() const;
};

/// The first of these that is set, or else the first.
Variable first_set(std::initializer_list<const char*> names);

}  // namespace sampan::detail::environment

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/environment/impl/variable.ipp>
#endif
