// The bodies of io/logs/event_records.hpp.
#pragma once

#include <sampan/io/logs/event_records.hpp>

namespace sampan::detail::events {

SAMPAN_BODY Message& Message::whole(int field, std::int64_t value) {
  key(field, 0);
  varint(static_cast<std::uint64_t>(value));
  return *this;
}

SAMPAN_BODY Message& Message::text(int field, std::string_view value) {
  key(field, 2);
  varint(value.size());
  return raw(value);
}

SAMPAN_BODY Message& Message::reals(int field, std::span<const double> values) {
  return text(field, {reinterpret_cast<const char*>(values.data()), values.size_bytes()});
}

SAMPAN_BODY Message& Message::message(int field, const Message& inner) { return text(field, inner.bytes_); }

SAMPAN_BODY Message& Message::key(int field, unsigned wire_type) {
  varint(static_cast<unsigned>(field) << 3 | wire_type);
  return *this;
}

SAMPAN_BODY Message& Message::raw(std::string_view more) {
  bytes_ += more;
  return *this;
}

SAMPAN_BODY void Message::varint(std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
  bytes_ += static_cast<char>(value);
}

/// Castagnoli's CRC, which zlib lacks, rotated and shifted as TensorFlow's records have it.
inline std::uint32_t masked_crc(std::string_view bytes) {
  static constexpr auto table = [] {
    std::array<std::uint32_t, 256> entries{};
    for (std::uint32_t i = 0; i < entries.size(); ++i) {
      entries[i] = i;
      for (int bit = 0; bit < 8; ++bit) entries[i] = entries[i] >> 1 ^ ((entries[i] & 1) != 0 ? 0x82f63b78U : 0);
    }
    return entries;
  }();
  std::uint32_t crc = ~0U;
  for (const char byte : bytes) crc = crc >> 8 ^ table[(crc ^ static_cast<unsigned char>(byte)) & 0xff];
  crc = ~crc;
  return (crc >> 15 | crc << 17) + 0xa282ead8U;
}

SAMPAN_BODY std::string record_of(const Message& event) {
  const std::uint64_t length = event.bytes().size();
  return text(bytes_of(length), bytes_of(masked_crc(bytes_of(length))), std::string_view(event.bytes()),
              bytes_of(masked_crc(event.bytes())));
}

inline std::string big_endian(std::uint64_t value) {
  return std::string(bytes_of(__builtin_bswap32(static_cast<std::uint32_t>(value))));
}

inline std::string png_chunk(std::string_view type, std::string_view content) {
  const std::string body = text(type, content);
  return big_endian(content.size()) + body +
         big_endian(crc32_z(0, reinterpret_cast<const Bytef*>(body.data()), body.size()));
}

SAMPAN_BODY std::string png_of(std::string_view pixels, Index height, Index width, Index channels) {
  std::string lines;
  const auto length = static_cast<std::size_t>(width * channels);
  for (std::size_t start = 0; start < pixels.size(); start += length) {
    lines.append(1, '\0').append(pixels.substr(start, length));  // "not filtered"
  }
  uLongf size = compressBound(lines.size());
  std::string packed(size, '\0');
  if (compress(reinterpret_cast<Bytef*>(packed.data()), &size, reinterpret_cast<const Bytef*>(lines.data()),
               lines.size()) != Z_OK) {
    fail<OutOfMemory>("cannot compress a picture of ", lines.size(), " bytes");
  }
  packed.resize(size);
  const char colour_type = channels == 1 ? '\0' : channels == 3 ? '\2' : '\6';
  const std::string header = big_endian(static_cast<std::uint64_t>(width)) +
                             big_endian(static_cast<std::uint64_t>(height)) +
                             std::string{'\10', colour_type, '\0', '\0', '\0'};
  return "\x89PNG\r\n\x1a\n" + png_chunk("IHDR", header) + png_chunk("IDAT", packed) + png_chunk("IEND", {});
}

}  // namespace sampan::detail::events
