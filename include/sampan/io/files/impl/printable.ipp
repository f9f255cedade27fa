// The bodies of io/files/printable.hpp.
#pragma once

#include <cstdint>
#include <cstring>
#include <sampan/io/files/printable.hpp>

namespace sampan::detail {

SAMPAN_BODY std::size_t utf8_length(std::string_view bytes) {
  if (bytes.empty()) return 0;
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return 1;
  const std::size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (lead < 0xc2 || lead > 0xf4 || bytes.size() < length) return 0;
  unsigned code = lead & (0x7fU >> length);
  for (const char byte : bytes.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3fU);
  }
  const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  return overlong || (code >= 0xd800 && code < 0xe000) || code > 0x10ffff ? 0 : length;
}

SAMPAN_BODY std::size_t utf8_prefix(std::string_view bytes) {
  std::size_t at = 0;
  while (true) {
    // ASCII, eight bytes at a time.
    for (std::uint64_t word = 0; at + sizeof word <= bytes.size(); at += sizeof word) {
      std::memcpy(&word, bytes.data() + at, sizeof word);
      if ((word & 0x8080808080808080U) != 0) break;
    }
    const std::size_t length = utf8_length(bytes.substr(at));
    if (length == 0) return at;
    at += length;
  }
}

SAMPAN_BODY std::string printable(std::string_view bytes, std::size_t limit) {
  std::string out;
  while (!bytes.empty() && out.size() < limit) {
    const auto lead = static_cast<unsigned char>(bytes[0]);
    const std::size_t length = utf8_length(bytes);
    const bool is_c1_control = length == 2 && lead == 0xc2 && static_cast<unsigned char>(bytes[1]) < 0xa0;
    if (length == 0 || lead < 0x20 || lead == 0x7f || is_c1_control) {
      constexpr std::string_view digits = "0123456789abcdef";
      out += {'\\', 'x', digits[lead >> 4], digits[lead & 15]};
      bytes.remove_prefix(1);
    } else {
      out += bytes.substr(0, length);
      bytes.remove_prefix(length);
    }
  }
  return bytes.empty() ? out : out + "...";
}

SAMPAN_BODY std::string in_quotes(std::string_view bytes) { return '\'' + printable(bytes) + '\''; }

}  // namespace sampan::detail
