// The characters of a text.
#pragma once

#include <concepts>
#include <sampan/core/error.hpp>
#include <sampan/io/files/printable.hpp>
#include <string>
#include <string_view>

namespace sampan::text {

/// Calls `visit` with each code point. Throws a ValueError at bytes that are not UTF-8.
template <std::invocable<const std::string&> Visit>
void for_each_character(std::string_view content, const Visit& visit) {
  while (const std::size_t length = detail::utf8_length(content)) {
    visit(std::string(content.substr(0, length)));
    content.remove_prefix(length);
  }
  if (content.empty()) return;
  detail::fail<ValueError>(detail::in_quotes(content.substr(0, 8)), " is not UTF-8; convert the text, as with iconv");
}

}  // namespace sampan::text
