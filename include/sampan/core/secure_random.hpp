// Random numbers that an observer cannot predict, for differential privacy. The stream of random.hpp is no secret.
#pragma once

#include <cstdint>
#include <optional>
#include <sampan/core/error.hpp>
#include <string>
#include <system_error>

namespace sampan::detail {

struct SecretKey {
  std::uint32_t words[8];  // NOLINT(modernize-avoid-c-arrays): device code cannot index a std::array
};

struct SecretBlock {
  /// Words 2i and 2i + 1, for i below 8.
  SAMPAN_HD std::uint64_t wide(int i) const { return std::uint64_t{words[2 * i + 1]} << 32 | words[2 * i]; }

  std::uint32_t words[16];  // NOLINT(modernize-avoid-c-arrays)
};

SAMPAN_HD void chacha_quarter_round(std::uint32_t* state, int a, int b, int c, int d) {
  const auto mix = [state](int sum, int addend, int rotated, int bits) {
    state[sum] += state[addend];
    const std::uint32_t word = state[rotated] ^ state[sum];
    state[rotated] = word << bits | word >> (32 - bits);
  };
  mix(a, b, d, 16);
  mix(c, d, b, 12);
  mix(a, b, d, 8);
  mix(c, d, b, 7);
}

/// The block function of ChaCha20 (RFC 8439). The last four words of its input are `position`, then `stream`.
SAMPAN_HD SecretBlock chacha20(const SecretKey& key, std::uint64_t stream, std::uint64_t position) {
  SecretBlock input{{0x61707865U, 0x3320646EU, 0x79622D32U, 0x6B206574U}};
  for (int i = 0; i < 8; ++i) input.words[4 + i] = key.words[i];
  for (int half = 0; half < 2; ++half) {
    input.words[12 + half] = static_cast<std::uint32_t>(position >> (32 * half));
    input.words[14 + half] = static_cast<std::uint32_t>(stream >> (32 * half));
  }
  SecretBlock block = input;
  for (int round = 0; round < 10; ++round) {
    for (int i = 0; i < 4; ++i) chacha_quarter_round(block.words, i, 4 + i, 8 + i, 12 + i);
    for (int i = 0; i < 4; ++i) {
      chacha_quarter_round(block.words, i, 4 + (i + 1) % 4, 8 + (i + 2) % 4, 12 + (i + 3) % 4);
    }
  }
  for (int i = 0; i < 16; ++i) block.words[i] += input.words[i];
  return block;
}

/// In (0, 1], from the top 53 bits.
SAMPAN_HD double above_zero(std::uint64_t bits) { return static_cast<double>((bits >> 11) + 1) * 0x1p-53; }

/// Keeps apart the keys that come from one seed.
enum class SecretUse : std::uint8_t { sampling, noise };

/// A new key from the operating system; or, given a seed, key `number` of that seed, which is only as secret as it is.
SecretKey secret_key(std::optional<std::uint64_t> seed, SecretUse use, std::uint64_t number = 0);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/core/impl/secure_random.ipp>
#endif
