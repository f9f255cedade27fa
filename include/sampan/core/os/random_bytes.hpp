// The operating system's secret random numbers.
#pragma once

#include <cerrno>
#include <cstddef>
#include <sampan/core/os/win32.hpp>

#if !defined(_WIN32)
#include <sys/random.h>
#endif

namespace sampan::detail {

/// Fills up to 256 bytes, which come whole or not at all. Returns false, with errno set, if the system has none.
inline bool fill_with_random_bytes(void* to, std::size_t count) {
#if defined(_WIN32)
  errno = EIO;
  return win32::random_bytes(to, static_cast<win32::Dword>(count)) != 0;
#elif defined(__linux__)
  while (::getrandom(to, count, 0) != static_cast<ssize_t>(count)) {
    if (errno != EINTR) return false;
  }
  return true;
#else
  return ::getentropy(to, count) == 0;
#endif
}

}  // namespace sampan::detail
