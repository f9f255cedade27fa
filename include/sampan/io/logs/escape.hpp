// For a program that prints names which come from files.
#pragma once

#include <sampan/io/files/printable.hpp>
#include <string>
#include <string_view>

namespace sampan::io {

/// Text as Sampan's own messages quote it, safe for a terminal: control characters and bytes that are not UTF-8 are
/// spelt `\xNN`, and it ends with "..." after about 300 bytes.
inline std::string escape(std::string_view text) { return detail::printable(text); }

}  // namespace sampan::io
