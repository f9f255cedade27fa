// The encodings of a TensorBoard event file: protocol buffers in checksummed records, and PNG for pictures.
#pragma once

#include <zlib.h>

#include <array>
#include <cstdint>
#include <sampan/core/error.hpp>
#include <span>
#include <string>
#include <string_view>

namespace sampan::detail::events {

/// Like the safetensors reader, this takes the machine for little-endian.
template <class T>
std::string_view bytes_of(const T& number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

/// A protocol buffer, written field by field.
class Message {
 public:
  Message& whole(int field, std::int64_t value);
  Message& real(int field, double value) { return key(field, 1).raw(bytes_of(value)); }
  Message& real(int field, float value) { return key(field, 5).raw(bytes_of(value)); }
  Message& text(int field, std::string_view value);
  Message& reals(int field, std::span<const double> values);
  Message& message(int field, const Message& inner);

  const std::string& bytes() const { return bytes_; }

 private:
  Message& key(int field, unsigned wire_type);
  Message& raw(std::string_view more);
  void varint(std::uint64_t value);

  std::string bytes_;
};

/// The length, its checksum, the message, and its checksum.
std::string record_of(const Message& event);

/// Of 8-bit pixels with 1, 3 or 4 channels. sampan::vision could do this, but a log should not need libpng.
std::string png_of(std::string_view pixels, Index height, Index width, Index channels);

}  // namespace sampan::detail::events

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/logs/impl/event_records.ipp>
#endif
