// The bodies of core/secure_random.hpp.
#pragma once

#include <sampan/core/os/random_bytes.hpp>
#include <sampan/core/secure_random.hpp>

namespace sampan::detail {

SAMPAN_BODY SecretKey secret_key(std::optional<std::uint64_t> seed, SecretUse use, std::uint64_t number) {
  SecretKey key{};
  if (seed) {
    const SecretKey root{{static_cast<std::uint32_t>(*seed), static_cast<std::uint32_t>(*seed >> 32)}};
    const SecretBlock block = chacha20(root, static_cast<std::uint64_t>(use), number);
    for (int i = 0; i < 8; ++i) key.words[i] = block.words[i];
    return key;
  }
  if (!fill_with_random_bytes(key.words, sizeof key.words)) {
    fail<DeviceError>("differential privacy needs secret random numbers, but the system gives none: ",
                      std::generic_category().message(errno));
  }
  return key;
}

}  // namespace sampan::detail
