// SHA-256 (FIPS 180-4), to check downloads.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace examples {

class Sha256 {
 public:
  /// The standard's constants are the first 32 bits after the point in the roots of the first primes.
  Sha256() {
    const auto fraction = [](double root) { return static_cast<std::uint32_t>((root - std::floor(root)) * 0x1p32); };
    std::size_t found = 0;
    for (int candidate = 2; found < round_constants_.size(); ++candidate) {
      int divisor = 2;
      while (candidate % divisor != 0) ++divisor;
      if (divisor < candidate) continue;
      if (found < state_.size()) state_[found] = fraction(std::sqrt(candidate));
      round_constants_[found++] = fraction(std::cbrt(candidate));
    }
  }

  void add(std::string_view bytes) {
    for (const char byte : bytes) {
      std::uint32_t& word = schedule_[length_ % 64 / 4];
      word = word << 8 | static_cast<unsigned char>(byte);
      if (++length_ % 64 == 0) compress();
    }
  }

  /// Of everything added so far, as sha256sum prints it.
  std::string hex() const {
    std::string padding = "\x80" + std::string((119 - length_ % 64) % 64, '\0');
    for (int shift = 56; shift >= 0; shift -= 8) padding += static_cast<char>(length_ * 8 >> shift);
    Sha256 padded = *this;
    padded.add(padding);
    std::string digits;
    for (const std::uint32_t word : padded.state_) {
      for (int shift = 28; shift >= 0; shift -= 4) digits += "0123456789abcdef"[word >> shift & 15];
    }
    return digits;
  }

 private:
  void compress() {
    using std::rotr;
    for (std::size_t i = 16; i < 64; ++i) {
      const std::uint32_t far = schedule_[i - 15];
      const std::uint32_t near = schedule_[i - 2];
      schedule_[i] = schedule_[i - 16] + (rotr(far, 7) ^ rotr(far, 18) ^ far >> 3) + schedule_[i - 7] +
                     (rotr(near, 17) ^ rotr(near, 19) ^ near >> 10);
    }
    std::array<std::uint32_t, 8> work = state_;
    for (std::size_t i = 0; i < 64; ++i) {
      const auto [a, b, c, d, e, f, g, h] = work;
      const std::uint32_t first =
          h + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) + ((e & f) ^ (~e & g)) + round_constants_[i] + schedule_[i];
      const std::uint32_t second = (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
      work = {first + second, a, b, c, d + first, e, f, g};
    }
    for (std::size_t i = 0; i < 8; ++i) state_[i] += work[i];
  }

  std::array<std::uint32_t, 8> state_{};
  std::array<std::uint32_t, 64> round_constants_{};
  /// Its first 16 words collect the current block.
  std::array<std::uint32_t, 64> schedule_{};
  std::uint64_t length_ = 0;
};

}  // namespace examples
