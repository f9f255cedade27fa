// The bodies of io/tables/written_numbers.hpp.
#pragma once

#include <cmath>
#include <sampan/io/tables/written_numbers.hpp>

namespace sampan::detail {

SAMPAN_BODY bool is_missing_value(std::string_view cell) {
  constexpr std::array<std::string_view, 10> marks{"", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "?", "-"};
  return cell.size() <= 4 && std::ranges::count(marks, lowercased(cell)) > 0;
}

inline std::size_t leading_digits(std::string_view rest) {
  return std::min(rest.find_first_not_of("0123456789"), rest.size());
}

/// Moves the digits before the decimal mark to `plain`. They can be in groups of three.
inline void take_whole_part(std::string_view& rest, char decimal, std::string& plain) {
  const std::size_t first = leading_digits(rest);
  const bool may_group = first >= 1 && first <= 3 && rest[0] != '0';
  plain += rest.substr(0, first);
  rest.remove_prefix(first);
  while (may_group && !rest.empty()) {
    const std::size_t mark = rest[0] == (decimal == '.' ? ',' : '.') || rest[0] == '\'' ? 1 : space_length(rest);
    if (mark == 0 || leading_digits(rest.substr(mark)) != 3) return;
    plain += rest.substr(mark, 3);
    rest.remove_prefix(mark + 3);
  }
}

SAMPAN_BODY std::optional<double> written_number(std::string_view rest, char decimal) {
  std::string plain;
  const bool is_percent = rest.ends_with('%');
  if (is_percent) rest = trimmed(rest.substr(0, rest.size() - 1));
  for (const std::string_view sign : {"-", "\xe2\x88\x92", "+"}) {
    if (!rest.starts_with(sign)) continue;
    rest.remove_prefix(sign.size());
    plain = sign == "+" ? "" : "-";
    break;
  }
  if (rest.empty()) return std::nullopt;
  if (leading_digits(rest) == 0 && rest[0] != decimal) {
    const std::string word = lowercased(rest);
    if (is_percent || !plain.empty() || (word != "true" && word != "false")) return std::nullopt;
    return word == "true" ? 1 : 0;
  }
  take_whole_part(rest, decimal, plain);
  if (rest.starts_with(decimal)) {
    plain += '.';
    rest.remove_prefix(1);
  } else if (!rest.empty() && rest[0] != 'e' && rest[0] != 'E') {
    return std::nullopt;
  }
  plain += rest;
  double value = 0;
  const auto [end, error] = std::from_chars(plain.data(), plain.data() + plain.size(), value);
  const bool is_tiny = error == std::errc::result_out_of_range && plain.find('-', 1) != std::string::npos;
  if ((error != std::errc{} && !is_tiny) || end != plain.data() + plain.size()) return std::nullopt;
  return is_percent ? value / 100 : value;
}

SAMPAN_BODY bool is_another_whole_number(std::string_view cell, char decimal, double kept) {
  if (cell.ends_with('%')) return false;
  const std::size_t letter = std::min(cell.find_first_of("eE"), cell.size());
  std::string digits;
  Index units = 0;
  for (std::size_t at = 0, mark = cell.find(decimal); at < letter; ++at) {
    if (cell[at] < '0' || cell[at] > '9') continue;
    digits += cell[at];
    if (at < mark) ++units;
  }
  if (letter < cell.size()) {
    // NumPy writes ids as 2.024010100000000000e+07. Larger numbers in this form are measurements.
    const std::optional<Index> exponent = written_integer(cell.substr(letter + 1));
    if (!exponent || *exponent > std::ssize(digits) - units || std::abs(kept) >= 0x1p53) return false;
    units = std::max<Index>(0, units + *exponent);
  }
  if (digits.find_first_not_of('0', static_cast<std::size_t>(units)) != std::string::npos) return false;
  digits.resize(static_cast<std::size_t>(units));
  digits.erase(0, digits.find_first_not_of('0'));
  std::array<char, 320> exact{};
  char* const end =
      std::to_chars(exact.data(), exact.data() + exact.size(), std::abs(kept), std::chars_format::fixed, 0).ptr;
  return digits != std::string_view(exact.data(), end);
}

SAMPAN_BODY bool is_quantity(std::string_view cell) {
  cell.remove_prefix(std::min(cell.find_first_not_of("+-(~. "), cell.size()));
  const std::size_t digit = cell.find_first_of("0123456789");
  if (digit == std::string_view::npos) return lowercased(cell) == "inf" || lowercased(cell) == "infinity";
  const std::string_view before = cell.substr(0, digit);
  constexpr std::array<std::string_view, 10> currencies{"$",   "\xc2\xa3", "\xc2\xa5", "\xe2\x82", "USD",
                                                        "EUR", "GBP",      "CHF",      "JPY",      "CNY"};
  return digit == 0 || std::ranges::any_of(currencies, [&](std::string_view sign) {
           return before.find(sign) != std::string_view::npos;
         });
}

SAMPAN_BODY std::optional<Index> written_integer(std::string_view cell) {
  if (cell.starts_with('+') && leading_digits(cell.substr(1)) > 0) cell.remove_prefix(1);
  Index value = 0;
  const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), value);
  const std::string_view rest = cell.substr(static_cast<std::size_t>(end - cell.data()));
  // Not ".000", which may be a thousand.
  const bool is_whole = rest.empty() || rest == ".0" || rest == ",0" || rest == ".00" || rest == ",00";
  return error == std::errc{} && is_whole ? std::optional(value) : std::nullopt;
}

}  // namespace sampan::detail
