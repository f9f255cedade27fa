// The bodies of io/checkpoint/format.hpp.
#pragma once

#include <sampan/io/checkpoint/format.hpp>

namespace sampan::detail::checkpoint {

SAMPAN_BODY std::string trainer_prefix(Index rank) { return text(rank, "/"); }

SAMPAN_BODY void add_to_list(std::string& list, const std::string& name) {
  list += text(list.empty() ? "" : ",", name);
}

SAMPAN_BODY std::string checksum_key(const std::string& tensor) { return text(header_checksum_key, "/", tensor); }

SAMPAN_BODY bool is_checkpoint(const io::Metadata& metadata) {
  return metadata.contains(version_key) || metadata.contains(header_checksum_key);
}

SAMPAN_BODY bool is_object_name(std::string_view name) {
  return !name.empty() && std::all_of(name.begin(), name.end(), [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || c == '-';
  });
}

SAMPAN_BODY std::string hex(std::uint64_t value, std::size_t digits) {
  std::string out(digits, '0');
  for (; digits > 0; value >>= 4) out[--digits] = "0123456789abcdef"[value & 15];
  return out;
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

SAMPAN_BODY void Checksum::add(std::span<const std::byte> bytes) {
  if (!bytes.empty()) value_ = ::crc32_z(value_, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

SAMPAN_BODY std::string header_checksum(const io::Metadata& metadata, const std::vector<io::TensorInfo>& tensors) {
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

SAMPAN_BODY void Checksum::add_field(const std::string& field) {
  add(std::as_bytes(std::span(field.c_str(), field.size() + 1)));
}

}  // namespace sampan::detail::checkpoint
