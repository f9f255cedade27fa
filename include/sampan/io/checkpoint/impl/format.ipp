// The bodies of io/checkpoint/format.hpp.
#pragma once

#include <sampan/io/checkpoint/format.hpp>

namespace sampan::detail::checkpoint {

SAMPAN_BODY std::string trainer_prefix(Index rank) { return text(rank, "/"); }

SAMPAN_BODY void add_to_list(std::string& list, const std::string& name) {
  list += text(list.empty() ? "" : ",", name);
}

SAMPAN_BODY bool is_object_name(std::string_view name) {
  return !name.empty() && std::all_of(name.begin(), name.end(), [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || c == '-';
  });
}

SAMPAN_BODY std::string encode(const SavedValue& value) {
  if (const auto* const words = std::get_if<std::string>(&value)) return "text:" + *words;
  if (const auto* const integer = std::get_if<std::int64_t>(&value)) return text("integer:", *integer);
  const double real = std::get<double>(value);
  // No decimal keeps a NaN's payload, and some standard libraries refuse to parse a subnormal.
  return std::isnormal(real) || real == 0 ? text("real:", real) : "bits:" + hex(std::bit_cast<std::uint64_t>(real), 16);
}

SAMPAN_BODY std::optional<SavedValue> decode(std::string_view stored) {
  const std::string_view kind = stored.substr(0, stored.find(':') + 1);
  stored.remove_prefix(kind.size());
  if (kind == "text:") return std::string(stored);
  if (kind == "integer:") return parse_number<std::int64_t>(stored);
  if (kind == "real:") return parse_number<double>(stored);
  const std::optional<std::uint64_t> bits = parse_number<std::uint64_t>(stored, 16);
  if (kind == "bits:" && bits) return std::bit_cast<double>(*bits);
  return std::nullopt;
}

}  // namespace sampan::detail::checkpoint
