// The bodies of core/secure_random.hpp.
#pragma once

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
  // Up to 256 bytes come whole or not at all.
  while (::getrandom(key.words, sizeof key.words, 0) != static_cast<ssize_t>(sizeof key.words)) {
    if (errno == EINTR) continue;
    fail<DeviceError>("differential privacy needs secret random numbers, but the system call getrandom failed: ",
                      std::generic_category().message(errno));
  }
  return key;
}

}  // namespace sampan::detail
