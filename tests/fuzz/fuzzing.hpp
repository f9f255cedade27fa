// What the fuzz targets share. They carry their own sound inputs, so that they reach deep code without a corpus.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sampan/io/files/printable.hpp>
#include <string>
#include <string_view>
#include <vector>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

namespace sampan::test::fuzzing {

/// libFuzzer saves the input of a process that aborts.
inline void require(bool holds, const char* property) {
  if (holds) return;
  std::fprintf(stderr, "violated: %s\n", property);
  std::abort();
}

/// A refusal must be fit for a terminal, whatever the input holds.
inline void require_printable(std::string_view message) {
  require(!message.empty() && detail::printable(message, message.size()) == message, "a message is printable");
}

inline std::string_view as_text(const std::uint8_t* data, std::size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

/// Mutates the input, or now and then starts again from one of `sound`.
inline std::size_t mutate(const std::vector<std::string>& sound, std::uint8_t* data, std::size_t size, std::size_t most,
                          unsigned random) {
  if (const std::string& start = sound[random / 16 % sound.size()]; random % 8 == 0 && start.size() <= most) {
    std::copy(start.begin(), start.end(), data);
    size = start.size();
    if (random % 16 == 0) return size;
  }
  return LLVMFuzzerMutate(data, size, most);
}

}  // namespace sampan::test::fuzzing
