// The bodies of io/weights/safetensors_format.hpp.
#pragma once

#include <sampan/io/weights/safetensors_format.hpp>

namespace sampan::detail::safetensors {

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

SAMPAN_BODY const Type* find_type(std::string_view name) {
  const auto* const found =
      std::find_if(types.begin(), types.end(), [&](const Type& type) { return type.name == name; });
  return found == types.end() ? nullptr : found;
}

SAMPAN_BODY std::string_view type_name(DType dtype) {
  return std::find_if(types.begin(), types.end(), [&](const Type& type) { return type.dtype == dtype; })->name;
}

}  // namespace sampan::detail::safetensors
