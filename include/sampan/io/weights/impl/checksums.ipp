// The bodies of io/weights/checksums.hpp.
#pragma once

#include <sampan/core/error.hpp>
#include <sampan/io/weights/checksums.hpp>

namespace sampan::detail::checkpoint {

SAMPAN_BODY std::string checksum_key(const std::string& tensor) { return text(header_checksum_key, "/", tensor); }

SAMPAN_BODY bool is_checkpoint(const io::Metadata& metadata) {
  return metadata.contains(version_key) || metadata.contains(header_checksum_key);
}

SAMPAN_BODY bool is_checksum_key(std::string_view key) {
  return key == header_checksum_key || key == weights_checksum_key || key.starts_with(checksum_key(""));
}

SAMPAN_BODY std::string hex(std::uint64_t value, std::size_t digits) {
  std::string out(digits, '0');
  for (; digits > 0; value >>= 4) out[--digits] = "0123456789abcdef"[value & 15];
  return out;
}

SAMPAN_BODY void Checksum::add(std::span<const std::byte> bytes) {
  if (!bytes.empty()) value_ = ::crc32_z(value_, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

SAMPAN_BODY std::string header_checksum(const io::Metadata& metadata, const std::vector<io::TensorInfo>& tensors) {
  Checksum checksum;
  for (const auto& [key, value] : metadata) {
    if (key == header_checksum_key || key == weights_checksum_key) continue;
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
