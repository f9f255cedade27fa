// The safetensors format: the length of a JSON header in 8 bytes, the header, then every tensor's bytes without gaps.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <sampan/core/dims.hpp>
#include <sampan/core/element.hpp>
#include <string>
#include <string_view>

namespace sampan::io {

/// Free text that is stored beside the tensors.
using Metadata = std::map<std::string, std::string, std::less<>>;

/// What a file's header says about one tensor.
struct TensorInfo {
  std::string name;
  /// As the file spells it: "F32".
  std::string type_name;
  /// Empty for a type that no Tensor can hold, such as "F8_E4M3".
  std::optional<DType> dtype;
  Dims dims;
  /// Where the elements start, counted from the end of the header.
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
};

}  // namespace sampan::io

namespace sampan::detail::safetensors {

static_assert(std::endian::native == std::endian::little, "files are read and written on little-endian machines only");

/// The format's own limit.
inline constexpr std::uint64_t max_header_bytes = 100'000'000;
inline constexpr std::size_t length_bytes = sizeof(std::uint64_t);
inline constexpr std::string_view metadata_key = "__metadata__";

struct Type {
  std::string_view name;
  unsigned bits;
  std::optional<DType> dtype;
};

/// Null for a name that the format does not have.
const Type* find_type(std::string_view name);

std::string_view type_name(DType dtype);

}  // namespace sampan::detail::safetensors

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/weights/impl/safetensors_format.ipp>
#endif
