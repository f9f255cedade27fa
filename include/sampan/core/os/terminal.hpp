// The terminal that a stream may lead to.
#pragma once

#include <cstdio>
#include <sampan/core/config.hpp>
#include <string>

namespace sampan::detail {

/// Whether it leads to a terminal that obeys escape sequences. A Windows console is asked to.
bool prepare_terminal(std::FILE* stream);

/// The width of the terminal's window, or 0 if it is unknown.
int terminal_columns(std::FILE* stream);

/// Writes and flushes. A Windows console shows the text rightly whatever its code page.
void write_utf8(std::FILE* stream, const std::string& utf8);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/core/os/impl/terminal_posix.ipp>
#include <sampan/core/os/impl/terminal_windows.ipp>
#endif
