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
std::string trainer_prefix(Index rank);
// The names under a trainer's prefix, besides "OBJECT/NAME" for each of its own objects.
inline constexpr const char* trainer_step = "step";
inline constexpr const char* trainer_objects = "objects";
inline constexpr const char* trainer_own_objects = "own";
/// Before "OBJECT/NAME", says that this tensor of an own object is the writer's.
inline constexpr const char* same_mark = "same.";

void add_to_list(std::string& list, const std::string& name);
std::string checksum_key(const std::string& tensor);

/// Either key will do, so that damage to one is reported as damage.
bool is_checkpoint(const io::Metadata& metadata);

bool is_object_name(std::string_view name);

/// Empty unless all of `digits` is one number.
template <class Number, class... Base>
std::optional<Number> parse_number(std::string_view digits, Base... base) {
  Number value{};
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value, base...);
  if (error != std::errc{} || end != digits.data() + digits.size()) return std::nullopt;
  return value;
}

std::string hex(std::uint64_t value, std::size_t digits);
std::string encode(const SavedValue& value);
std::optional<SavedValue> decode(std::string_view stored);

/// CRC-32, as in gzip and Python's zlib.crc32.
class Checksum {
 public:
  void add(std::span<const std::byte> bytes);
  /// With a zero byte after it.
  void add_field(const std::string& field);

  std::string to_string() const { return hex(value_, 8); }

 private:
  uLong value_ = 0;
};

/// Of what the header says, not of how its JSON is spelt or where the tensors lie, so a file that another safetensors
/// library has written again still passes. `tensors` are sorted by name.
std::string header_checksum(const io::Metadata& metadata, const std::vector<io::TensorInfo>& tensors);

}  // namespace sampan::detail::checkpoint

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/checkpoint/impl/format.ipp>
#endif
