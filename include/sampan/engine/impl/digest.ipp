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

inline std::uint64_t digest_with_bytes(std::uint64_t digest, const std::byte* bytes, Index count) {
  // Two chains, so that one's multiplication overlaps the other's.
  std::uint64_t second = 0;
  Index at = 0;
  for (std::uint64_t words[2]; at + 16 <= count; at += 16) {
    std::memcpy(words, bytes + at, sizeof words);
    digest = digest_with(digest, words[0]);
    second = digest_with(second, words[1]);
  }
  for (; at < count; ++at) digest = digest_with(digest, static_cast<std::uint64_t>(bytes[at]));
  return digest_with(digest, second);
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

SAMPAN_BODY std::uint64_t stamp_of(const Array& array) {
  const Storage& storage = array.storage();
  return storage.owned() ? storage.version() : digest_with_elements(storage.version(), array);
}

}  // namespace sampan::detail
