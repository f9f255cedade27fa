// The characters of a text.
#pragma once

#include <algorithm>
#include <concepts>
#include <sampan/core/error.hpp>
#include <sampan/io/files/printable.hpp>
#include <string>
#include <string_view>

namespace sampan::text {

/// Throws a ValueError, naming the line, if the bytes that are not UTF-8 do not read as Latin-1 either. There, accented
/// letters stand among plain ones; in another code page they come in runs, or are controls and signs inside words.
void check_encoding(std::string_view content);

/// Calls `visit` with each code point, in UTF-8. A byte that is not UTF-8 is taken for Latin-1, if the text passes
/// `check_encoding`.
template <std::invocable<const std::string&> Visit>
void for_each_character(std::string_view content, const Visit& visit) {
  check_encoding(content);
  while (!content.empty()) {
    const std::size_t length = detail::utf8_length(content);
    const auto byte = static_cast<unsigned char>(content[0]);
    visit(length > 0 ? std::string(content.substr(0, length))
                     : std::string{static_cast<char>(0xc0 | byte >> 6), static_cast<char>(0x80 | (byte & 0x3f))});
    content.remove_prefix(std::max<std::size_t>(length, 1));
  }
}

}  // namespace sampan::text

#if !defined(SAMPAN_COMPILED_TEXT)
#include <sampan/text/impl/characters.ipp>
#endif
