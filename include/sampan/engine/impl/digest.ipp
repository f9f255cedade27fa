// The bodies of engine/digest.hpp.
#pragma once

#include <cstddef>
#include <cstring>
#include <sampan/engine/digest.hpp>

namespace sampan::detail {

SAMPAN_BODY std::uint64_t digest_with(std::uint64_t digest, const Dims& dims) {
  for (const Index extent : dims) digest = digest_with(digest, static_cast<std::uint64_t>(extent));
  return digest;
}

inline std::uint64_t word_at(const std::byte* bytes) {
  std::uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

inline std::uint64_t digest_with_bytes(std::uint64_t digest, const std::byte* bytes, Index count) {
  Index at = 0;
  if (count >= 32) {
    // Four chains, so that their multiplications overlap.
    std::uint64_t second = 0;
    std::uint64_t third = 0;
    std::uint64_t fourth = 0;
    for (; at + 32 <= count; at += 32) {
      digest = digest_with(digest, word_at(bytes + at));
      second = digest_with(second, word_at(bytes + at + 8));
      third = digest_with(third, word_at(bytes + at + 16));
      fourth = digest_with(fourth, word_at(bytes + at + 24));
    }
    digest = digest_with(digest_with(digest_with(digest, second), third), fourth);
  }
  for (; at + 8 <= count; at += 8) digest = digest_with(digest, word_at(bytes + at));
  for (; at < count; ++at) digest = digest_with(digest, static_cast<std::uint64_t>(bytes[at]));
  return digest;
}

SAMPAN_BODY SAMPAN_NOINLINE std::uint64_t digest_with_elements(std::uint64_t digest, const Array& array) {
  if (!array.defined() || !array.memory().is_host() || array.size() == 0) return digest;
  Dims dims = array.dims();
  const Dims& strides = array.strides();
  // The last axes that lie without gaps are read as one run, and a broadcast axis is read once.
  int outer = array.rank();
  Index run = 1;
  while (outer > 0 && (dims[outer - 1] == 1 || strides[outer - 1] == run)) run *= dims[--outer];
  for (int axis = 0; axis < outer; ++axis) dims[axis] = strides[axis] == 0 ? 1 : dims[axis];

  const auto width = static_cast<Index>(size_of(array.dtype()));
  const std::byte* const first = array.data<std::byte>();
  Dims position = dims;
  for (Index runs = dims.product(0, outer), offset = 0; runs > 0; --runs) {
    digest = digest_with_bytes(digest, first + offset * width, run * width);
    for (int axis = outer - 1; axis >= 0; --axis) {
      offset += strides[axis];
      if (--position[axis] > 0) break;
      position[axis] = dims[axis];
      offset -= dims[axis] * strides[axis];
    }
  }
  return digest;
}

}  // namespace sampan::detail
