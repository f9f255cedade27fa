#pragma once

// Puts a test's vectors on the GPU, so that a kernel can be compared with its reference:
//
//   const OnGpu gpu_x(x);
//   const OnGpu gpu_y(unwritten<float>(count));
//   launch(Cuda{}, Problem{gpu_x.data(), gpu_y.data()});
//   CHECK_CLOSE(gpu_y.read(), expected);
#include <algorithm>
#include <cstddef>
#include <cstring>
#include <sampan/core/array.hpp>
#include <sampan/engine/cuda/device.hpp>
#include <vector>

#include "support/kernel_check.hpp"

namespace sampan::test {

/// Bytes on the GPU between two guard bands. The pool rounds sizes up, which would hide an overrun from a sanitizer.
class GuardedBlock {
 public:
  SAMPAN_NOINLINE GuardedBlock(const void* host, std::size_t bytes)
      : bytes_(bytes), storage_(Cuda{}.memory(), bytes + 2 * guard_bytes) {
    std::vector<std::byte> all(bytes + 2 * guard_bytes, guard);
    if (bytes > 0) std::memcpy(all.data() + guard_bytes, host, bytes);
    storage_.memory().upload(storage_.data(), all.data(), all.size());
  }

  void* data() const { return static_cast<std::byte*>(storage_.data()) + guard_bytes; }
  std::size_t bytes() const { return bytes_; }

  SAMPAN_NOINLINE void read(void* host) const {
    std::vector<std::byte> all(bytes_ + 2 * guard_bytes);
    storage_.memory().download(all.data(), storage_.data(), all.size());
    const auto intact = [](const std::byte* band) {
      return std::all_of(band, band + guard_bytes, [](std::byte found) { return found == guard; });
    };
    const bool nothing_written_outside = intact(all.data()) && intact(all.data() + guard_bytes + bytes_);
    CHECK(nothing_written_outside);
    if (bytes_ > 0) std::memcpy(host, all.data() + guard_bytes, bytes_);
  }

 private:
  static constexpr std::size_t guard_bytes = 256;  // keeps cudaMalloc's alignment
  static constexpr std::byte guard{0xff};          // NaN in every floating type, so that a stray read shows too

  std::size_t bytes_;
  detail::Storage storage_;
};

/// A copy of a vector in the memory of `Cuda{}`.
template <class T>
class OnGpu {
 public:
  explicit OnGpu(const std::vector<T>& values) : block_(values.data(), values.size() * sizeof(T)) {}

  T* data() const { return static_cast<T*>(block_.data()); }
  /// For an optional operand: null if the vector was empty.
  T* data_or_null() const { return block_.bytes() > 0 ? data() : nullptr; }

  /// Waits for the GPU, so it throws if a kernel has met bad data. Fails the test if one wrote beside the array.
  std::vector<T> read() const {
    std::vector<T> values(block_.bytes() / sizeof(T));
    block_.read(values.data());
    return values;
  }

 private:
  GuardedBlock block_;
};

}  // namespace sampan::test
