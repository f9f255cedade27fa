// The checksums in a safetensors file's metadata, which docs/reference/formats.md describes. Files in users' hands
// depend on every detail.
#pragma once

#include <zlib.h>

#include <cstddef>
#include <cstdint>
#include <sampan/io/weights/safetensors_format.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sampan::detail::checkpoint {

/// Only a checkpoint has these two.
inline constexpr const char* version_key = "sampan.checkpoint";
inline constexpr const char* header_checksum_key = "sampan.crc32";
/// The header's checksum in any other file, which the first release would otherwise take for a checkpoint.
inline constexpr const char* weights_checksum_key = "sampan.weights_crc32";

/// Either key will do, so that damage to one is reported as damage.
bool is_checkpoint(const io::Metadata& metadata);

std::string checksum_key(const std::string& tensor);

/// That of the header or of a tensor.
bool is_checksum_key(std::string_view key);

std::string hex(std::uint64_t value, std::size_t digits);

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
#include <sampan/io/weights/impl/checksums.ipp>
#endif
