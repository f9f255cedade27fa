// The bodies of core/os/terminal.hpp, for Windows.
#pragma once

#if defined(_WIN32)

#include <io.h>

#include <sampan/core/os/terminal.hpp>
#include <sampan/core/os/win32.hpp>

namespace sampan::detail {
namespace win32 {

/// The standard streams of a program without a console have a negative number.
inline Handle handle_of(std::FILE* stream) { return ::_fileno(stream) < 0 ? -1 : ::_get_osfhandle(::_fileno(stream)); }

}  // namespace win32

SAMPAN_BODY bool prepare_terminal(std::FILE* stream) {
  constexpr win32::Dword obeys_escapes = 4;
  const win32::Handle console = win32::handle_of(stream);
  win32::Dword mode = 0;
  return win32::console_mode(console, &mode) != 0 && win32::set_console_mode(console, mode | obeys_escapes) != 0;
}

SAMPAN_BODY int terminal_columns(std::FILE* stream) {
  win32::ScreenInformation screen{};
  return win32::screen_information(win32::handle_of(stream), &screen) != 0 ? screen.right - screen.left + 1 : 0;
}

SAMPAN_BODY void write_utf8(std::FILE* stream, const std::string& utf8) {
  std::fflush(stream);
  const auto size = static_cast<int>(utf8.size());
  std::wstring wide(utf8.size(), L'\0');
  const auto count =
      static_cast<win32::Dword>(win32::to_wide(win32::utf8_page, 0, utf8.data(), size, wide.data(), size));
  win32::Dword done = 0;
  if (win32::write_console(win32::handle_of(stream), wide.data(), count, &done, nullptr) != 0) return;
  std::fputs(utf8.c_str(), stream);
  std::fflush(stream);
}

}  // namespace sampan::detail

#endif
