// The bodies of text/characters.hpp.
#pragma once

#include <sampan/text/characters.hpp>

namespace sampan::detail {

/// Whether Latin-1 would make the byte at `at` a sign such as the superscript 3 between two letters.
inline bool is_odd_in_latin1(std::string_view content, std::size_t at) {
  const auto byte = static_cast<unsigned char>(content[at]);
  // The no-break space, the soft hyphen, the accent as an apostrophe, and the middle dot do stand there.
  if (byte >= 0xc0 || byte == 0xa0 || byte == 0xad || byte == 0xb4 || byte == 0xb7) return false;
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  return at > 0 && at + 1 < content.size() && is_letter(content[at - 1]) && is_letter(content[at + 1]);
}

}  // namespace sampan::detail

namespace sampan::text {

SAMPAN_BODY void check_encoding(std::string_view content) {
  std::size_t strays = 0;
  std::size_t in_runs = 0;
  std::size_t odd = 0;
  std::size_t first = 0;
  bool has_controls = false;
  for (std::size_t at = 0, run = 0; at < content.size();) {
    if (const std::size_t length = detail::utf8_length(content.substr(at))) {
      at += length;
      run = 0;
      continue;
    }
    if (strays++ == 0) first = at;
    if (++run >= 3) in_runs += run == 3 ? 3 : 1;
    has_controls = has_controls || static_cast<unsigned char>(content[at]) < 0xa0;
    if (detail::is_odd_in_latin1(content, at++)) ++odd;
  }
  if (!has_controls && 2 * in_runs <= strays && 10 * odd <= strays) return;
  detail::fail<ValueError>("line ", 1 + std::ranges::count(content.substr(0, first), '\n'), ": ",
                           detail::in_quotes(content.substr(first, 8)),
                           " is not UTF-8, and the text is not Latin-1 but in another encoding, such as CP1251, CP1252 "
                           "or GBK; convert it, as with iconv -f CP1251 -t UTF-8");
}

}  // namespace sampan::text
