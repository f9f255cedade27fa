// Text from files and users, made safe to put in a message or on a terminal.
#pragma once

#include <cstddef>
#include <sampan/core/config.hpp>
#include <string>
#include <string_view>

namespace sampan::detail {

/// The length of the well-formed UTF-8 character that `bytes` starts with, or 0.
std::size_t utf8_length(std::string_view bytes);

/// How many bytes at the front are well-formed UTF-8.
std::size_t utf8_prefix(std::string_view bytes);

inline bool is_utf8(std::string_view bytes) { return utf8_prefix(bytes) == bytes.size(); }

/// Spells control characters and stray bytes as `\xNN`, and stops after about `limit` bytes.
std::string printable(std::string_view bytes, std::size_t limit = 300);

std::string in_quotes(std::string_view bytes);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/io/files/impl/printable.ipp>
#endif
