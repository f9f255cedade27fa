// The few functions of Windows that Sampan calls.
//
// <windows.h> would put thousands of macros into each user's source. These declarations have names of their own and
// reach the system's functions by symbol, so a program can include that header before or after them.
#pragma once

#if defined(_WIN32)

#include <cstdint>
#include <string>
#include <string_view>

namespace sampan::detail::win32 {

using Handle = std::intptr_t;
using Dword = std::uint32_t;

struct FileInformation {
  Dword attributes;
  Dword times[6];  // NOLINT(modernize-avoid-c-arrays)
  Dword volume, size_high, size_low, links, index_high, index_low;
};

struct Overlapped {
  std::uintptr_t status, transferred;
  std::uint64_t offset;
  Handle event;
};

struct ScreenInformation {
  std::int16_t columns, rows, cursor_x, cursor_y, attributes, left, top, right, bottom, most_columns, most_rows;
};

// An int result is zero on failure.
Dword last_error() asm("GetLastError");
Dword current_thread() asm("GetCurrentThreadId");
Dword current_process() asm("GetCurrentProcessId");
void sleep(Dword milliseconds) asm("Sleep");
int module_handle(Dword flags, const void* address, Handle* library) asm("GetModuleHandleExW");
unsigned char random_bytes(void* to, Dword count) asm("SystemFunction036");  // RtlGenRandom

Handle create_file(const wchar_t* path, Dword access, Dword sharing, void* security, Dword creation, Dword flags,
                   Handle model) asm("CreateFileW");
Handle reopen_file(Handle file, Dword access, Dword sharing, Dword flags) asm("ReOpenFile");
int close(Handle handle) asm("CloseHandle");
int read(Handle file, void* to, Dword count, Dword* done, Overlapped* at) asm("ReadFile");
int write(Handle file, const void* from, Dword count, Dword* done, Overlapped* at) asm("WriteFile");
int seek(Handle file, std::int64_t distance, std::int64_t* reached, Dword origin) asm("SetFilePointerEx");
int end_file_here(Handle file) asm("SetEndOfFile");
int flush(Handle file) asm("FlushFileBuffers");
Dword file_type(Handle file) asm("GetFileType");
int file_information(Handle file, FileInformation* out) asm("GetFileInformationByHandle");
int set_file_information(Handle file, int kind, void* from, Dword bytes) asm("SetFileInformationByHandle");
Dword file_attributes(const wchar_t* path) asm("GetFileAttributesW");
int file_security(const wchar_t* path, Dword parts, void* to, Dword room, Dword* needed) asm("GetFileSecurityW");
int set_security(Handle object, Dword parts, void* from) asm("SetKernelObjectSecurity");
int move_file(const wchar_t* from, const wchar_t* to, Dword flags) asm("MoveFileExW");
int delete_file(const wchar_t* path) asm("DeleteFileW");

int console_mode(Handle console, Dword* mode) asm("GetConsoleMode");
int set_console_mode(Handle console, Dword mode) asm("SetConsoleMode");
int screen_information(Handle console, ScreenInformation* out) asm("GetConsoleScreenBufferInfo");
int write_console(Handle console, const wchar_t* from, Dword count, Dword* done, void* reserved) asm("WriteConsoleW");

int to_wide(unsigned page, Dword flags, const char* from, int count, wchar_t* to, int room) asm("MultiByteToWideChar");
int to_narrow(unsigned page, Dword flags, const wchar_t* from, int count, char* to, int room, const char* substitute,
              int* substituted) asm("WideCharToMultiByte");

inline constexpr unsigned utf8_page = 65001;

/// Half a surrogate pair becomes U+FFFD.
inline std::string to_utf8(std::wstring_view wide) {
  std::string out(3 * wide.size(), '\0');
  out.resize(static_cast<std::size_t>(to_narrow(utf8_page, 0, wide.data(), static_cast<int>(wide.size()), out.data(),
                                                static_cast<int>(out.size()), nullptr, nullptr)));
  return out;
}

}  // namespace sampan::detail::win32

#endif
