// The bodies of core/os/terminal.hpp, for Linux and macOS.
#pragma once

#if !defined(_WIN32)

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>
#include <sampan/core/os/terminal.hpp>
#include <string_view>

namespace sampan::detail {

SAMPAN_BODY bool prepare_terminal(std::FILE* stream) {
  const char* const kind = std::getenv("TERM");
  return ::isatty(::fileno(stream)) == 1 && (kind == nullptr || std::string_view(kind) != "dumb");
}

SAMPAN_BODY int terminal_columns(std::FILE* stream) {
  winsize size{};
  return ::ioctl(::fileno(stream), TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

SAMPAN_BODY void write_utf8(std::FILE* stream, const std::string& utf8) {
  std::fputs(utf8.c_str(), stream);
  std::fflush(stream);
}

}  // namespace sampan::detail

#endif
