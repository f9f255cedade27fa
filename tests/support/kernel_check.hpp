#pragma once

// What the kernel tests share: seeded inputs, the configurations to run under, and the comparison of results.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <sampan/core/context.hpp>
#include <sampan/core/element.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"

namespace sampan::test {

inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
inline constexpr double infinity = std::numeric_limits<double>::infinity();

/// SplitMix64: the same numbers under every standard library, and independent of the generator under test.
class Seeded {
 public:
  explicit Seeded(std::uint64_t seed) : state_(seed) {}

  std::uint64_t bits() {
    std::uint64_t mixed = state_ += 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111ebU;
    return mixed ^ (mixed >> 31);
  }
  /// In [low, high).
  double real(double low, double high) { return low + (high - low) * static_cast<double>(bits() >> 11) * 0x1p-53; }
  /// In [low, high].
  Index integer(Index low, Index high) {
    return low + static_cast<Index>(bits() % static_cast<std::uint64_t>(high - low + 1));
  }

  /// Reals in [low, high), converted to `T`.
  template <class T>
  SAMPAN_NOINLINE std::vector<T> values(Index count, double low = -1, double high = 1) {
    std::vector<T> out(static_cast<std::size_t>(count));
    for (T& value : out) value = detail::convert<T>(real(low, high));
    return out;
  }
  /// Whole numbers in [low, high], converted to `T`: for positions, for ties, and for sums that must be exact.
  template <class T>
  SAMPAN_NOINLINE std::vector<T> integers(Index count, Index low, Index high) {
    std::vector<T> out(static_cast<std::size_t>(count));
    for (T& value : out) value = detail::convert<T>(integer(low, high));
    return out;
  }

 private:
  std::uint64_t state_;
};

/// An output of exactly `count` elements, so that ASan sees an overrun, filled so that a test sees a gap.
template <class T>
SAMPAN_NOINLINE std::vector<T> unwritten(Index count) {
  return std::vector<T>(static_cast<std::size_t>(count), detail::convert<T>(Floating<T> ? not_a_number : 113.0));
}

/// Puts the instruction set and the thread count back, also when a test fails.
class RestoreSettings {
 public:
  RestoreSettings() = default;
  RestoreSettings(const RestoreSettings&) = delete;
  RestoreSettings& operator=(const RestoreSettings&) = delete;
  ~RestoreSettings() {
    set_instruction_set(set_);
    set_num_threads(threads_);
  }

 private:
  InstructionSet set_ = instruction_set();
  int threads_ = num_threads();
};

/// Calls `body()` under each instruction set that the machine has, with each of the thread counts.
template <class Body>
void for_each_configuration(std::initializer_list<int> thread_counts, const Body& body) {
  const RestoreSettings restore;
  for (const int threads : thread_counts) {
    set_num_threads(threads);
    for (const InstructionSet set : all_instruction_sets) {
      if (!is_supported(set)) continue;
      set_instruction_set(set);
      INFO(detail::text(name_of(set), " on ", threads, " thread(s)"));
      body();
    }
  }
}

/// With 1, 2 and 3 threads. Small problems start none; tag a case whose problems do `[threads]`.
template <class Body>
void for_each_configuration(const Body& body) {
  for_each_configuration({1, 2, 3}, body);
}

/// On one thread, for problems that are too small to be split.
template <class Body>
void for_each_instruction_set(const Body& body) {
  for_each_configuration({1}, body);
}

/// For a short computation in Compute<T> whose result is rounded to `T`. Integers must be equal.
template <class T>
inline constexpr double tolerance = 0;
template <>
inline constexpr double tolerance<double> = 1e-12;
template <>
inline constexpr double tolerance<float> = 1e-5;
template <>
inline constexpr double tolerance<float16> = 0x1p-10;
template <>
inline constexpr double tolerance<bfloat16> = 0x1p-7;

/// Within `allowed`, which is relative above one and absolute below. NaN and each infinity match only themselves.
inline bool is_close(double actual, double expected, double allowed) {
  if (std::isnan(expected)) return std::isnan(actual);
  if (std::isinf(expected)) return actual == expected;
  return std::abs(actual - expected) <= allowed * std::max(1.0, std::abs(expected));
}

/// Describes the first element that is not close, and is empty if all are. `slack` multiplies the tolerance: long
/// sums need more than 1, and 0 asks for equality.
template <class T>
SAMPAN_NOINLINE std::string first_difference(const std::vector<T>& actual, const std::vector<T>& expected,
                                             double slack = 1) {
  if (actual.size() != expected.size()) return detail::text(actual.size(), " elements, not ", expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const auto found = detail::convert<Compute<T>>(actual[i]);
    const auto wanted = detail::convert<Compute<T>>(expected[i]);
    if (found == wanted) continue;
    if (Floating<T> && is_close(static_cast<double>(found), static_cast<double>(wanted), slack * tolerance<T>))
      continue;
    return detail::text("element ", i, " of ", actual.size(), " is ", found, ", not ", wanted);
  }
  return {};
}

/// One Catch2 assertion for all comparisons: each costs much to compile, and the tests are templates.
SAMPAN_NOINLINE inline void check_no_difference(const std::string& difference, const char* arguments, const char* file,
                                                int line) {
  INFO(file << ":" << line << ": CHECK_CLOSE(" << arguments << "): " << difference);
  CHECK(difference.empty());
}

}  // namespace sampan::test

/// CHECK_CLOSE(actual, expected) or CHECK_CLOSE(actual, expected, slack), for two vectors of one element type.
#define CHECK_CLOSE(...) \
  ::sampan::test::check_no_difference(::sampan::test::first_difference(__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)
