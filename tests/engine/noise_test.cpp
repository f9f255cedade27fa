#include "reference/noise.hpp"
#include <cstdint>
#include <iterator>
#include <sampan/engine/cpu/noise.hpp>
#include <vector>

#include "support/kernel_check.hpp"

namespace sampan::detail {
namespace {

template <class T>
void check_noise(Index count) {
  CAPTURE(count);
  const auto noisy = [count](auto device) {
    std::vector<T> values = test::Seeded(71).values<T>(count);
    launch(device, AddNoise<T>{secret_key(1, SecretUse::noise), 3, 1.5, 4, count, values.data()});
    return values;
  };
  const std::vector<T> expected = noisy(Reference{});
  test::for_each_configuration({1, 3}, [&] { CHECK_CLOSE(noisy(Cpu{}), expected); });
}

TEST_CASE("ChaCha20 gives the block of RFC 8439, section 2.3.2") {
  const SecretKey key{{0x03020100, 0x07060504, 0x0b0a0908, 0x0f0e0d0c, 0x13121110, 0x17161514, 0x1b1a1918, 0x1f1e1d1c}};
  const SecretBlock block = chacha20(key, 0x4a000000, 0x0900000000000001);
  CHECK(std::vector(std::begin(block.words), std::end(block.words)) ==
        std::vector<std::uint32_t>{0xe4e7f110, 0x15593bd1, 0x1fdd0f50, 0xc47120a3, 0xc7f4d1c7, 0x0368c033, 0x9aaa2204,
                                   0x4e6cd4c3, 0x466482d2, 0x09aa9f07, 0x05d7c214, 0xa2028bd9, 0xd19c12b5, 0xb94e16de,
                                   0xe883d0cb, 0x4e3c50a2});
}

TEST_CASE("secret noise agrees with its reference", "[threads]") {
  for (const Index count : {0, 1, 7, 8, 9, 1031}) {
    check_noise<float>(count);
    check_noise<double>(count);
  }
}

}  // namespace
}  // namespace sampan::detail
