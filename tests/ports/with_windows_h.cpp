// Sampan's headers bring no windows.h with them, and a program can include it before or after them.
#if defined(WINDOWS_FIRST)
#include <windows.h>
#endif

#include <sampan/io.hpp>
#include <sampan/sampan.hpp>
#include <sampan/text.hpp>

#if !defined(WINDOWS_FIRST)
#if defined(_WINDEF_)
#error "a header has included windows.h"
#endif
#include <windows.h>
#endif

namespace win32 = sampan::detail::win32;

static_assert(sizeof(win32::Handle) == sizeof(HANDLE) && sizeof(win32::Dword) == sizeof(DWORD));
static_assert(sizeof(win32::FileInformation) == sizeof(BY_HANDLE_FILE_INFORMATION));
static_assert(offsetof(win32::FileInformation, size_high) == offsetof(BY_HANDLE_FILE_INFORMATION, nFileSizeHigh));
static_assert(sizeof(win32::Overlapped) == sizeof(OVERLAPPED));
static_assert(offsetof(win32::Overlapped, offset) == offsetof(OVERLAPPED, Offset));
static_assert(sizeof(win32::ScreenInformation) == sizeof(CONSOLE_SCREEN_BUFFER_INFO));
static_assert(offsetof(win32::ScreenInformation, left) == offsetof(CONSOLE_SCREEN_BUFFER_INFO, srWindow));
static_assert(win32::access_denied == ERROR_ACCESS_DENIED && win32::sharing_violation == ERROR_SHARING_VIOLATION);
static_assert(win32::share_all_but_writing == (FILE_SHARE_READ | FILE_SHARE_DELETE));
static_assert(win32::opens_folders == FILE_FLAG_BACKUP_SEMANTICS && win32::opens_links == FILE_FLAG_OPEN_REPARSE_POINT);
