#include <cmath>
#include <cstdint>
#include <limits>
#include <sampan/core/element.hpp>

#include "support/catch.hpp"

namespace sampan::detail {
namespace {

template <class To, class From>
void check_saturation() {
  using Reals = std::numeric_limits<From>;
  using Whole = std::numeric_limits<To>;
  const From beyond = std::ldexp(From{1}, Whole::digits);
  CHECK(convert<To>(Reals::quiet_NaN()) == 0);
  CHECK(convert<To>(Reals::infinity()) == Whole::max());
  CHECK(convert<To>(-Reals::infinity()) == Whole::min());
  CHECK(convert<To>(beyond) == Whole::max());
  CHECK(convert<To>(-beyond) == Whole::min());
  CHECK(convert<To>(-2 * beyond) == Whole::min());
  CHECK(convert<To>(std::nextafter(beyond, From{0})) == static_cast<To>(std::nextafter(beyond, From{0})));
  CHECK(convert<To>(From{2.75}) == 2);
  CHECK(convert<To>(From{-0.75}) == 0);
  CHECK(convert<To>(From{-2.75}) == (Whole::is_signed ? -2 : 0));
}

TEMPLATE_TEST_CASE("reals are truncated and saturate on their way to an integer", "", std::uint8_t, std::int8_t,
                   std::int16_t, std::int32_t, std::int64_t) {
  check_saturation<TestType, float>();
  check_saturation<TestType, double>();
}

TEST_CASE("convert joins the 16-bit types and bool to the others") {
  CHECK(convert<std::int8_t>(bfloat16(300.0F)) == 127);
  CHECK(convert<double>(float16(0.25F)) == 0.25);
  CHECK(convert<float>(convert<bfloat16>(259)) == 260);
  CHECK(convert<float>(convert<float16>(bfloat16(1e10F))) == highest<float>);
  CHECK(convert<float>(convert<bfloat16>(true)) == 1);
  CHECK(convert<bool>(float16(0.25F)));
  CHECK(convert<bool>(std::int64_t{256}));
  CHECK(convert<bool>(std::numeric_limits<float>::quiet_NaN()));
  CHECK_FALSE(convert<bool>(-0.0));
}

TEMPLATE_TEST_CASE("is_finite refuses only NaN and the infinities", "", float, double) {
  using Limits = std::numeric_limits<TestType>;
  for (const TestType sign : {1, -1}) {
    for (const TestType value : {TestType{0}, Limits::denorm_min(), Limits::max()}) CHECK(is_finite(sign * value));
    for (const TestType value : {Limits::infinity(), Limits::quiet_NaN()}) CHECK_FALSE(is_finite(sign * value));
  }
}

TEST_CASE("each element type has its own size and name at run time") {
  const auto check = []<class T>(T /*sample*/, std::string_view name) {
    CHECK(size_of(dtype_of<T>) == sizeof(T));
    CHECK(name_of(dtype_of<T>) == name);
  };
  check(float{}, "float");
  check(double{}, "double");
  check(bfloat16{}, "bfloat16");
  check(float16{}, "float16");
  check(std::uint8_t{}, "uint8");
  check(std::int8_t{}, "int8");
  check(std::int16_t{}, "int16");
  check(std::int32_t{}, "int32");
  check(std::int64_t{}, "int64");
  check(bool{}, "bool");
}

}  // namespace
}  // namespace sampan::detail
