// What makes a safetensors file a checkpoint: its metadata's keys, and the spelling of values.
// docs/reference/formats.md describes it. Files in users' hands depend on every detail.
#pragma once

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <sampan/io/weights/checksums.hpp>
#include <sampan/tensor/saved_state.hpp>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace sampan::detail::checkpoint {

inline constexpr std::int64_t version = 1;

inline constexpr const char* objects_key = "sampan.objects";
inline constexpr const char* models_key = "sampan.models";
inline constexpr const char* score_key = "sampan.score";
inline constexpr const char* first_score_key = "sampan.first_score";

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
bool is_object_name(std::string_view name);

/// Empty unless all of `digits` is one number.
template <class Number, class... Base>
std::optional<Number> parse_number(std::string_view digits, Base... base) {
  Number value{};
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value, base...);
  if (error != std::errc{} || end != digits.data() + digits.size()) return std::nullopt;
  return value;
}

std::string encode(const SavedValue& value);
std::optional<SavedValue> decode(std::string_view stored);

}  // namespace sampan::detail::checkpoint

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/checkpoint/impl/format.ipp>
#endif
