#include <cstdint>
#include <sampan/engine/cpu/convert.hpp>
#include <vector>

#include "support/kernel_check.hpp"

namespace sampan::detail {
namespace {

/// The edges of every type's range, ties of the 16-bit types, and bit patterns from the whole range of float.
std::vector<double> conversion_arguments() {
  std::vector<double> values{test::not_a_number};
  for (const double value :
       {0.0,           0x1p-149, 0x1p-130,      0x1p-25, 0x1.8p-24,      0.5,           1 + 0x1p-8, 1 + 0x3p-8,
        1 + 0x1p-11,   127.5,    128.0,         255.5,   256.0,          32767.5,       65519.0,    65520.0,
        0x1.fffffep30, 0x1p31,   0x1.fffffep62, 0x1p63,  0x1.fffffep127, test::infinity}) {
    values.insert(values.end(), {value, -value});
  }
  for (std::uint64_t bits = 0; bits < 0x100000000U; bits += 10000019) {
    values.push_back(bits_as<float>(static_cast<std::uint32_t>(bits)));
  }
  return values;
}

/// `convert` takes one value at a time, and has tests of its own.
template <class To, class From>
void check_conversion() {
  INFO(text(name_of(dtype_of<From>), " to ", name_of(dtype_of<To>)));
  using Stored = cpu::ByteForBool<To>;
  std::vector<cpu::ByteForBool<From>> from;
  std::vector<Stored> expected;
  for (const double value : conversion_arguments()) {
    from.push_back(convert<From>(value));
    expected.push_back(convert<To>(convert<From>(value)));
  }
  test::for_each_instruction_set([&] {
    for (const Index count : {Index{0}, Index{63}, Index{64}, Index{std::ssize(from)}}) {
      std::vector<Stored> actual = test::unwritten<Stored>(count);
      cpu::convert_run(reinterpret_cast<To*>(actual.data()), reinterpret_cast<const From*>(from.data()), count);
      CHECK_CLOSE(actual, std::vector<Stored>(expected.begin(), expected.begin() + count), 0);
    }
  });
}

TEMPLATE_TEST_CASE("a run converts to and from float as single values do", "", double, bfloat16, float16, bool,
                   std::uint8_t, std::int16_t, std::int32_t, std::int64_t) {
  check_conversion<TestType, float>();
  check_conversion<float, TestType>();
}

TEMPLATE_TEST_CASE("registers of any length round to 16 bits, and widen, as single values do", "", bfloat16, float16) {
  std::vector<float> wide{bits_as<float>(0x7f800001U), bits_as<float>(0xffffffffU)};  // NaNs that rounding would lose
  for (const double value : conversion_arguments()) wide.push_back(static_cast<float>(value));
  for (const Index count : {1, 2, 7, 18, 47, 400}) {
    std::vector<TestType> rounded;
    for (Index i = 0; i < count; ++i) rounded.emplace_back(wide[i]);
    test::for_each_instruction_set([&] {
      std::vector<TestType> narrow = test::unwritten<TestType>(count);
      std::vector<float> back = test::unwritten<float>(count);
      cpu::with_lanes<float>([&]<class L>(cpu::LaneTag<L>) SAMPAN_INLINE_LAMBDA {
        cpu::for_each_run<L>(count, [&](auto run) SAMPAN_INLINE_LAMBDA {
          store(run, narrow.data(), run.load(wide.data()));
          run.store(back.data(), load(run, rounded.data()));
        });
      });
      CHECK_CLOSE(narrow, rounded, 0);
      CHECK_CLOSE(back, std::vector<float>(rounded.begin(), rounded.end()), 0);
    });
  }
}

TEMPLATE_TEST_CASE("every 16-bit value, and each tie between two, converts as single values do", "", bfloat16,
                   float16) {
  std::vector<TestType> all;
  for (std::uint32_t bits = 0; bits < 0x10000; ++bits)
    all.push_back(bits_as<TestType>(static_cast<std::uint16_t>(bits)));
  const std::vector<float> widened(all.begin(), all.end());
  std::vector<float> wide = widened;
  for (std::size_t i = 1; i < widened.size(); ++i) wide.push_back(widened[i - 1] / 2 + widened[i] / 2);
  const std::vector<TestType> rounded(wide.begin(), wide.end());
  test::for_each_instruction_set([&] {
    std::vector<float> up = test::unwritten<float>(std::ssize(all));
    std::vector<TestType> down = test::unwritten<TestType>(std::ssize(wide));
    cpu::convert_run(up.data(), all.data(), std::ssize(up));
    cpu::convert_run(down.data(), wide.data(), std::ssize(down));
    CHECK_CLOSE(up, widened, 0);
    CHECK_CLOSE(down, rounded, 0);
  });
}

TEST_CASE("a run converts between other types as single values do") {
  check_conversion<bfloat16, float16>();
  check_conversion<float16, std::int64_t>();
  check_conversion<std::int8_t, bfloat16>();
  check_conversion<std::int32_t, float16>();
  check_conversion<double, bfloat16>();
  check_conversion<bfloat16, std::uint8_t>();
  check_conversion<std::int64_t, bool>();
}

}  // namespace
}  // namespace sampan::detail
