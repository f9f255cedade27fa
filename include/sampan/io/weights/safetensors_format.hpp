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

inline constexpr std::array<Type, 22> types{{
    {"F32", 32, DType::f32},   {"F64", 64, DType::f64},
    {"BF16", 16, DType::bf16}, {"F16", 16, DType::f16},
    {"U8", 8, DType::u8},      {"I8", 8, DType::i8},
    {"I16", 16, DType::i16},   {"I32", 32, DType::i32},
    {"I64", 64, DType::i64},   {"BOOL", 8, DType::boolean},
    {"U16", 16, {}},           {"U32", 32, {}},
    {"U64", 64, {}},           {"C64", 64, {}},
    {"F8_E4M3", 8, {}},        {"F8_E5M2", 8, {}},
    {"F8_E8M0", 8, {}},        {"F8_E4M3FNUZ", 8, {}},
    {"F8_E5M2FNUZ", 8, {}},    {"F6_E2M3", 6, {}},
    {"F6_E3M2", 6, {}},        {"F4", 4, {}},
}};

/// Null for a name that the format does not have.
inline const Type* find_type(std::string_view name) {
  const auto* const found =
      std::find_if(types.begin(), types.end(), [&](const Type& type) { return type.name == name; });
  return found == types.end() ? nullptr : found;
}

inline std::string_view type_name(DType dtype) {
  return std::find_if(types.begin(), types.end(), [&](const Type& type) { return type.dtype == dtype; })->name;
}

}  // namespace sampan::detail::safetensors
