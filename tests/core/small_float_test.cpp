#include <cmath>
#include <cstdint>
#include <limits>
#include <sampan/core/small_float.hpp>
#include <type_traits>

#include "support/catch.hpp"

namespace sampan {
namespace {

/// The format as IEEE 754 defines it, in arithmetic and not in bit tricks.
template <class T>
struct SmallFormat {
  static constexpr int fraction_bits = std::is_same_v<T, bfloat16> ? 7 : 10;
  static constexpr int bias = std::is_same_v<T, bfloat16> ? 127 : 15;
  static constexpr unsigned infinity = (2U * bias + 1) << fraction_bits;

  /// For the bits of infinity, the power of two at which rounding overflows.
  static double magnitude(unsigned bits) {
    const auto exponent = static_cast<int>(bits >> fraction_bits);
    const double fraction = std::ldexp(bits & ((1U << fraction_bits) - 1), -fraction_bits);
    return exponent == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, exponent - bias);
  }
};

TEMPLATE_TEST_CASE("every 16-bit value widens exactly and comes back", "", bfloat16, float16) {
  using Format = SmallFormat<TestType>;
  for (unsigned bits = 0; bits < 0x10000U; ++bits) {
    TestType value{};
    value.bits = static_cast<std::uint16_t>(bits);
    const float wide = value;
    const TestType back(wide);
    const unsigned size = bits & 0x7fffU;
    const double expected =
        size == Format::infinity ? std::numeric_limits<double>::infinity() : Format::magnitude(size);
    const bool right = size > Format::infinity ? std::isnan(wide) && (back.bits & 0x7fffU) > Format::infinity
                                               : std::abs(wide) == expected && back.bits == bits;
    if (!right || std::signbit(wide) != (bits >= 0x8000U))
      FAIL("bits " << bits << " give " << wide << ", then " << back.bits);
  }
}

TEMPLATE_TEST_CASE("16-bit values round to the nearest, and ties to even", "", bfloat16, float16) {
  using Format = SmallFormat<TestType>;
  const auto expect = [](float value, unsigned bits) {
    if (TestType(value).bits != bits || TestType(-value).bits != (bits | 0x8000U)) {
      FAIL(value << " gives the bits " << TestType(value).bits << ", not " << bits);
    }
  };
  constexpr float infinity = std::numeric_limits<float>::infinity();
  for (unsigned below = 0; below < Format::infinity; ++below) {
    const auto middle = static_cast<float>((Format::magnitude(below) + Format::magnitude(below + 1)) / 2);
    expect(std::nextafter(middle, 0.0F), below);
    expect(middle, below + below % 2);
    expect(std::nextafter(middle, infinity), below + 1);
  }
  expect(std::numeric_limits<float>::max(), Format::infinity);
  expect(std::numeric_limits<float>::denorm_min(), 0);
}

TEMPLATE_TEST_CASE("a NaN stays one in 16 bits, whatever its payload", "", bfloat16, float16) {
  for (const std::uint32_t bits : {0x7f800001U, 0xff800001U, 0x7fffffffU, 0xffffffffU, 0x7f808000U}) {
    CAPTURE(bits);
    CHECK(std::isnan(static_cast<float>(TestType(detail::bits_as<float>(bits)))));
  }
}

}  // namespace
}  // namespace sampan
