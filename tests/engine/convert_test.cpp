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
    for (const Index count : {Index{0}, Index{63}, Index{64}, std::ssize(from)}) {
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

TEST_CASE("a run converts between other types as single values do") {
  check_conversion<bfloat16, float16>();
  check_conversion<float16, std::int64_t>();
  check_conversion<std::int8_t, bfloat16>();
  check_conversion<std::int64_t, bool>();
}

}  // namespace
}  // namespace sampan::detail
