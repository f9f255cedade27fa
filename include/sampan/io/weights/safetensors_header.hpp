// Reads the header of a safetensors file, and checks it against the file's size.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <exception>
#include <sampan/io/files/byte_source.hpp>
#include <sampan/io/files/foreign_format.hpp>
#include <sampan/io/weights/safetensors_format.hpp>
#include <set>
#include <string>
#include <tuple>
#include <vector>

namespace sampan::detail::safetensors {

struct Header {
  /// Sorted by name.
  std::vector<io::TensorInfo> tensors;
  io::Metadata metadata;
  std::uint64_t data_start = 0;
};

Header read_header(const ByteSource& source);

/// What the JSON parser found wrong, without its own place and its quotation.
std::string json_fault(const std::exception& error);

}  // namespace sampan::detail::safetensors

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/weights/impl/safetensors_header.ipp>
#endif
