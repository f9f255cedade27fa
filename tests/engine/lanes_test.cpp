#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <sampan/engine/cpu/dispatch.hpp>
#include <string>
#include <vector>

#include "support/kernel_check.hpp"

namespace sampan::detail {
namespace {

std::vector<float> lane_special_values() {
  using Limits = std::numeric_limits<float>;
  std::vector<float> values;
  for (const float value :
       {0.0F, Limits::denorm_min(), 0x1p-130F, Limits::min(), 0x1p-24F, 0.5F, 0x1.fffffep-1F, 1.0F, 0x1.000002p0F, 3.0F,
        86.8F, 88.72283F, 88.72284F, Limits::max(), Limits::infinity(), Limits::quiet_NaN()}) {
    values.insert(values.end(), {value, -value});
  }
  return values;
}

/// The special values, bit patterns from the whole range, and many values where the functions bend.
std::vector<float> lane_arguments() {
  std::vector<float> values = lane_special_values();
  for (std::uint64_t bits = 0; bits < 0x100000000U; bits += 1000003)
    values.push_back(bits_as<float>(static_cast<std::uint32_t>(bits)));
  test::Seeded seeded(25);
  for (const double reach : {2, 100}) {
    for (int i = 0; i < 1500; ++i) values.push_back(static_cast<float>(seeded.real(-reach, reach)));
  }
  return values;
}

template <class Function>
std::vector<float> through_lanes(const std::vector<float>& a, const std::vector<float>& b, const Function& function) {
  std::vector<float> out(a.size());
  cpu::with_lanes<float>([&]<class L>(cpu::LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    cpu::for_each_run<L>(static_cast<Index>(a.size()), [&](auto run) SAMPAN_INLINE_LAMBDA {
      run.store(out.data(), function(run.load(a.data()), run.load(b.data())));
    });
  });
  return out;
}

/// In units in the last place. NaN, infinities and the sign of zero must be right. `negligible` results may be zero.
double lane_error(float actual, double exact, double negligible) {
  const auto rounded = static_cast<float>(exact);
  if (std::isnan(exact)) return std::isnan(actual) ? 0 : test::infinity;
  if (actual == 0 && std::abs(exact) < negligible) return 0;
  if (std::isinf(rounded) || exact == 0)
    return bits_as<std::uint32_t>(actual) == bits_as<std::uint32_t>(rounded) ? 0 : test::infinity;
  if (!std::isfinite(actual)) return test::infinity;
  return std::abs(actual - exact) / std::ldexp(1.0, std::max(std::ilogb(exact), -126) - 23);
}

void check_lane_results(const std::vector<float>& a, const std::vector<float>& b, const std::vector<float>& actual,
                        const std::vector<double>& exact, double allowed, double negligible) {
  std::size_t worst = 0;
  double worst_error = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const double error = lane_error(actual[i], exact[i], negligible);
    if (error <= worst_error) continue;
    worst = i;
    worst_error = error;
  }
  INFO(text("at ", a[worst], ", ", b[worst], ": ", actual[worst], ", not ", exact[worst]));
  CHECK(worst_error <= allowed);
}

/// Lane<double> stands for the C library.
template <class Function>
void check_lanes(const char* name, const std::vector<float>& a, const std::vector<float>& b, double allowed,
                 const Function& function, double negligible = 0) {
  INFO(name);
  std::vector<double> exact(a.size());
  for (std::size_t i = 0; i < a.size(); ++i) exact[i] = function(Lane<double>(a[i]), Lane<double>(b[i])).value;
  test::for_each_instruction_set(
      [&] { check_lane_results(a, b, through_lanes(a, b, function), exact, allowed, negligible); });
}

#define LANE_FORMULA(...)                                               \
  []<class L>([[maybe_unused]] const L& a, [[maybe_unused]] const L& b) \
      SAMPAN_INLINE_LAMBDA -> L { return __VA_ARGS__; }

TEST_CASE("the functions of lanes agree with the C library") {
  const std::vector<float> x = lane_arguments();
  check_lanes("exp", x, x, 2, LANE_FORMULA(exp(a)), 2e-38);
  check_lanes("expm1", x, x, 3, LANE_FORMULA(expm1(a)));
  check_lanes("log", x, x, 3, LANE_FORMULA(log(a)));
  check_lanes("log1p", x, x, 4, LANE_FORMULA(log1p(a)));
  check_lanes("tanh", x, x, 4, LANE_FORMULA(tanh(a)));
  check_lanes("erf", x, x, 2, LANE_FORMULA(erf(a)));
  check_lanes("sin", x, x, 2, LANE_FORMULA(sin(a)));
  check_lanes("cos", x, x, 2, LANE_FORMULA(cos(a)));
  check_lanes("sqrt", x, x, 0.5, LANE_FORMULA(sqrt(a)));
  check_lanes("floor", x, x, 0, LANE_FORMULA(floor(a)));
  check_lanes("abs", x, x, 0, LANE_FORMULA(abs(a)));
  check_lanes("negation", x, x, 0, LANE_FORMULA(-a));
}

TEST_CASE("the sine and the cosine of lanes are close at their zeros, and on both sides of their limit") {
  std::vector<float> x;
  for (int turns = 1; turns < 200000; turns += 1 + turns / 100)
    x.push_back(static_cast<float>(turns * 1.5707963267948966));
  check_lanes("sin", x, x, 2, LANE_FORMULA(sin(a)));
  check_lanes("cos", x, x, 2, LANE_FORMULA(cos(-a)));
}

TEST_CASE("pow of lanes is close over the whole range, and exact where the power is a float") {
  test::Seeded seeded(27);
  std::vector<float> bases;
  std::vector<float> exponents;
  for (int i = 0; i < 3000; ++i) {
    const double doublings = std::ldexp(seeded.real(-1, 1), static_cast<int>(seeded.integer(-16, 7)));
    const double exponent = seeded.real(-155, 135) / doublings;
    bases.push_back(static_cast<float>(std::exp2(doublings) * (i % 4 == 0 ? -1 : 1)));
    exponents.push_back(static_cast<float>(i % 2 == 0 ? std::round(exponent) : exponent));
  }
  check_lanes("mixed", bases, exponents, 1.5, LANE_FORMULA(pow(a, b)), 1e-45);
  const std::vector<float> x = lane_arguments();
  for (const float exponent : {1.0F, 2.0F, 3.0F, 0.5F, -0.5F, -1.0F, -2.0F, 0.0F}) {
    check_lanes("one exponent", x, std::vector<float>(x.size(), exponent), 2, LANE_FORMULA(pow(a, b)), 1e-45);
  }
  const std::vector<float> powers{10000, 0x1p-149F, -243, 3, 0.0625, 0x1p127F, 1000};
  test::for_each_instruction_set([&] {
    CHECK(through_lanes({10, 2, -3, 81, 4, 2, 100}, {4, -149, 5, 0.25, -2, 127, 1.5}, LANE_FORMULA(pow(a, b))) ==
          powers);
  });
}

TEST_CASE("the operators of lanes agree with those of single values") {
  std::vector<float> left;
  std::vector<float> right;
  for (const float first : lane_special_values()) {
    for (const float second : lane_special_values()) {
      left.push_back(first);
      right.push_back(second);
    }
  }
  check_lanes("+", left, right, 0.5, LANE_FORMULA(a + b));
  check_lanes("-", left, right, 0.5, LANE_FORMULA(a - b));
  check_lanes("*", left, right, 0.5, LANE_FORMULA(a * b));
  check_lanes("/", left, right, 0.5, LANE_FORMULA(a / b));
  check_lanes("fma", left, right, 0.5, LANE_FORMULA(fma(a, L(0.5) + L(0.5), b)));
  check_lanes("pow", left, right, 2, LANE_FORMULA(pow(a, b)), 1e-45);
  check_lanes("min", left, right, 0, LANE_FORMULA(min(a, b)));
  check_lanes("max", left, right, 0, LANE_FORMULA(max(a, b)));
  check_lanes("comparisons", left, right, 0,
              LANE_FORMULA(where(a < b, L(1), L(0)) + where(a <= b, L(2), L(0)) + where(a > b, L(4), L(0)) +
                           where(a >= b, L(8), L(0)) + where(a == b, L(16), L(0)) + where(a != b, L(32), L(0))));
  check_lanes("masks", left, right, 0, LANE_FORMULA(where((a < L(1) && b > L(0)) || !(a <= b), a, b)));
}

#undef LANE_FORMULA

TEST_CASE("a partial register touches only its own values") {
  test::for_each_instruction_set([] {
    const Index width = cpu::lane_width<float>();
    for (Index count = 0; count <= width; ++count) {
      CAPTURE(count);
      const std::vector<float> from = test::Seeded(26).integers<float>(count, 1, 99);
      std::vector<float> whole = test::unwritten<float>(width);
      std::vector<float> part(static_cast<std::size_t>(width));
      float total = 0;
      cpu::with_lanes<float>([&]<class L>(cpu::LaneTag<L>) SAMPAN_INLINE_LAMBDA {
        const L lanes = L::load(from.data(), count);
        lanes.store(whole.data());
        L(7).store(part.data(), count);
        total = lanes.total();
      });

      std::vector<float> expected = from;
      expected.resize(whole.size());
      CHECK(whole == expected);
      for (const float value : from) total -= value;
      CHECK(total == 0);
      std::fill_n(expected.begin(), count, 7.0F);
      CHECK(part == expected);
    }
  });
}

}  // namespace
}  // namespace sampan::detail
