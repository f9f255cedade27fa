// What makes a safetensors file a checkpoint: its metadata's keys, the spelling of values, and the checksums.
// docs/checkpoints.md describes it. Files in users' hands depend on every detail.
#pragma once

#include <zlib.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <sampan/io/weights/safetensors_format.hpp>
#include <sampan/tensor/saved_state.hpp>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace sampan::detail::checkpoint {

inline constexpr std::int64_t version = 1;

inline constexpr const char* version_key = "sampan.checkpoint";
inline constexpr const char* objects_key = "sampan.objects";
inline constexpr const char* models_key = "sampan.models";
inline constexpr const char* score_key = "sampan.score";
inline constexpr const char* header_checksum_key = "sampan.crc32";

/// Holds what a job adds to the objects of the trainer that writes. No object can have this name.
inline constexpr const char* job_name = "sampan.job";
inline constexpr const char* job_trainers = "trainers";
inline std::string trainer_prefix(Index rank) { return text(rank, "/"); }
// The names under a trainer's prefix, besides "OBJECT/NAME" for each of its own objects.
inline constexpr const char* trainer_step = "step";
inline constexpr const char* trainer_objects = "objects";
inline constexpr const char* trainer_own_objects = "own";
/// Before "OBJECT/NAME", says that this tensor of an own object is the writer's.
inline constexpr const char* same_mark = "same.";

inline void add_to_list(std::string& list, const std::string& name) { list += text(list.empty() ? "" : ",", name); }

inline std::string checksum_key(const std::string& tensor) { return text(header_checksum_key, "/", tensor); }

/// Either key will do, so that damage to one is reported as damage.
inline bool is_checkpoint(const io::Metadata& metadata) {
  return metadata.contains(version_key) || metadata.contains(header_checksum_key);
}

inline bool is_object_name(std::string_view name) {
  return !name.empty() && std::all_of(name.begin(), name.end(), [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || c == '-';
  });
}

/// Empty unless all of `digits` is one number.
template <class Number, class... Base>
std::optional<Number> parse_number(std::string_view digits, Base... base) {
  Number value{};
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value, base...);
  if (error != std::errc{} || end != digits.data() + digits.size()) return std::nullopt;
  return value;
}

inline std::string hex(std::uint64_t value, std::size_t digits) {
  std::string out(digits, '0');
  for (; digits > 0; value >>= 4) out[--digits] = "0123456789abcdef"[value & 15];
  return out;
}

inline std::string encode(const SavedValue& value) {
  if (const auto* const words = std::get_if<std::string>(&value)) return "text:" + *words;
  if (const auto* const integer = std::get_if<std::int64_t>(&value)) return text("integer:", *integer);
  const double real = std::get<double>(value);
  // No decimal keeps a NaN's payload, and some standard libraries refuse to parse a subnormal.
  return std::isnormal(real) || real == 0 ? text("real:", real) : "bits:" + hex(std::bit_cast<std::uint64_t>(real), 16);
}

inline std::optional<SavedValue> decode(std::string_view stored) {
  const std::string_view kind = stored.substr(0, stored.find(':') + 1);
  stored.remove_prefix(kind.size());
  if (kind == "text:") return std::string(stored);
  if (kind == "integer:") return parse_number<std::int64_t>(stored);
  if (kind == "real:") return parse_number<double>(stored);
  const std::optional<std::uint64_t> bits = parse_number<std::uint64_t>(stored, 16);
  if (kind == "bits:" && bits) return std::bit_cast<double>(*bits);
  return std::nullopt;
}

/// CRC-32, as in gzip and Python's zlib.crc32.
class Checksum {
 public:
  void add(std::span<const std::byte> bytes) {
    if (!bytes.empty()) value_ = ::crc32_z(value_, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  }
  /// With a zero byte after it.
  void add_field(const std::string& field) { add(std::as_bytes(std::span(field.c_str(), field.size() + 1))); }

  std::string to_string() const { return hex(value_, 8); }

 private:
  uLong value_ = 0;
};

/// Of what the header says, not of how its JSON is spelt or where the tensors lie, so a file that another safetensors
/// library has written again still passes. `tensors` are sorted by name.
inline std::string header_checksum(const io::Metadata& metadata, const std::vector<io::TensorInfo>& tensors) {
  Checksum checksum;
  for (const auto& [key, value] : metadata) {
    if (key == header_checksum_key) continue;
    checksum.add_field(key);
    checksum.add_field(value);
  }
  for (const io::TensorInfo& tensor : tensors) {
    checksum.add_field(tensor.name);
    checksum.add_field(tensor.type_name);
    checksum.add_field(tensor.dims.to_string());
  }
  return checksum.to_string();
}

}  // namespace sampan::detail::checkpoint
