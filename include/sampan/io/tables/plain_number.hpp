// The numbers that programs write, such as -12.5e3, read eight digits at a time.
#pragma once

#include <array>
#include <bit>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <sampan/core/config.hpp>

namespace sampan::detail {

/// How many bytes must be there to read after the line break that ends a scanned text.
inline constexpr std::size_t scan_padding = 8;

template <class T, std::size_t Count>
inline constexpr std::array<T, Count> powers_of_ten = [] {
  std::array<T, Count> powers{1};
  for (std::size_t i = 1; i < Count; ++i) powers[i] = 10 * powers[i - 1];
  return powers;
}();

/// Moves `at` past a run of digits, appends them to `digits` modulo 2^64, and counts them. A loop over single digits
/// would mispredict its end in almost every cell.
SAMPAN_INLINE std::size_t scan_digits(const char*& at, std::uint64_t& digits) {
  static_assert(std::endian::native == std::endian::little, "the first digit is taken from the lowest byte");
  for (std::size_t total = 0;; total += 8) {
    std::uint64_t word = 0;
    std::memcpy(&word, at, sizeof word);
    word ^= 0x3030303030303030U;
    // A byte above 9 has its top bit set, or gets it by adding 0x76.
    const std::uint64_t others = (word | (word + 0x7676767676767676U)) & 0x8080808080808080U;
    const auto count = static_cast<std::size_t>(std::countr_zero(others)) / 8;
    if (count == 0) return total;
    // Shifts out what follows the digits, and then joins neighbours into pairs, fours and eights.
    word <<= 64 - 8 * count;
    word = (10 * word + (word >> 8)) & 0x00ff00ff00ff00ffU;
    word = (100 * word + (word >> 16)) & 0x0000ffff0000ffffU;
    word = (10000 * word + (word >> 32)) & 0xffffffffU;
    digits = digits * powers_of_ten<std::uint64_t, 9>[count] + word;
    at += count;
    if (count < 8) return total + count;
  }
}

__extension__ using Unsigned128 = unsigned __int128;

/// 10^-n is `significand` / 2^`shift`, rounded down.
struct InversePower {
  std::uint64_t significand = 0;
  int shift = 0;
};

/// For n from 1, as far as 5^n fits 64 bits.
inline constexpr std::array<InversePower, 28> inverse_powers_of_ten = [] {
  std::array<InversePower, 28> inverses{};
  std::uint64_t fives = 1;
  for (std::size_t n = 1; n < inverses.size(); ++n) {
    fives *= 5;
    const int shift = 127 - std::countl_zero(fives);
    inverses[n] = {static_cast<std::uint64_t>((Unsigned128{1} << shift) / fives), shift + static_cast<int>(n)};
  }
  return inverses;
}();

/// digits * 10^exponent, correctly rounded. False if one multiplication does not settle it.
SAMPAN_INLINE bool scale_exactly(std::uint64_t digits, int exponent, double& value) {
  if (exponent >= 0) {
    if (digits >> 53 != 0 || exponent > 22) return false;
    // Both factors are exact, so the result is rounded once.
    value = static_cast<double>(static_cast<std::int64_t>(digits)) *
            powers_of_ten<double, 23>[static_cast<std::size_t>(exponent)];
    return true;
  }
  if (-exponent >= std::ssize(inverse_powers_of_ten)) return false;
  const InversePower inverse = inverse_powers_of_ten[static_cast<std::size_t>(-exponent)];
  const int zeros = std::countl_zero(digits | 1);
  // The exact product lies in [low, low + 2). If both ends round to the same double, so does it.
  const auto low = static_cast<std::int64_t>(Unsigned128{digits << zeros} * inverse.significand >> 65);
  const auto rounded = static_cast<double>(low);
  const auto power_of_two = std::bit_cast<double>(static_cast<std::uint64_t>(1023 + 65 - zeros - inverse.shift) << 52);
  value = rounded * power_of_two;
  return rounded == static_cast<double>(low + 2) || digits == 0;
}

/// Reads a number from the front of a padded text, and gives its end; or `first`, if it is for `written_number` to
/// read. The two give the same value. `decimal` is the mark, or 0 where none is to be taken.
SAMPAN_INLINE const char* scan_plain_number(const char* first, char decimal, double& value) {
  const bool is_negative = *first == '-';
  const char* const start = first + static_cast<int>(is_negative);
  const char* at = start;
  std::uint64_t digits = 0;
  const std::size_t whole = scan_digits(at, digits);
  if (*at != decimal && *at != 'e' && *at != 'E' && whole >= 1 && whole <= 15 && !is_negative) {
    value = static_cast<double>(static_cast<std::int64_t>(digits));
    return at;
  }
  std::size_t fraction = 0;
  if (*at == decimal) fraction = scan_digits(++at, digits);
  if (whole + fraction == 0) return first;
  std::uint64_t power = 0;
  bool is_power_negative = false;
  if (*at == 'e' || *at == 'E') {
    is_power_negative = *++at == '-';
    if (is_power_negative || *at == '+') ++at;
    if (const std::size_t count = scan_digits(at, power); count == 0 || count > 3) return first;
  }
  const int exponent = (is_power_negative ? -1 : 1) * static_cast<int>(power) - static_cast<int>(fraction);
  if (whole + fraction > 19 || !scale_exactly(digits, exponent, value)) {
    const auto [stop, error] = std::from_chars(start, at, value);
    if (error != std::errc{} || stop != at) return first;
  }
  // Without a branch, since signs are as good as random.
  value = std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) | static_cast<std::uint64_t>(is_negative) << 63);
  return at;
}

}  // namespace sampan::detail
