// Keeps each shared library that includes Sampan loaded until the process ends. The pool's threads run its code, and
// the context points into it, so dlclose must not unmap it. GCC's libraries usually stay anyway, and Clang's do not.
#pragma once

#if defined(_WIN32)

#include <sampan/core/os/win32.hpp>

namespace sampan::detail {

inline bool keep_library_loaded() noexcept {
  static const char in_this_library = 0;
  constexpr win32::Dword pins_by_address = 5;
  win32::Handle library = 0;
  return win32::module_handle(pins_by_address, &in_this_library, &library) != 0;
}

inline const bool library_stays_loaded = keep_library_loaded();

}  // namespace sampan::detail

// Only such code can be part of a shared library. One that links an archive also has a source of its own.
#elif defined(__PIC__) && !defined(__PIE__) && !defined(SAMPAN_BUILDING_ARCHIVE)

#include <dlfcn.h>

// Hidden, so that each library has its own.
#pragma GCC visibility push(hidden)

namespace sampan::detail {

inline bool keep_library_loaded() noexcept {
  static const char in_this_library = 0;
  Dl_info library{};
  if (::dladdr(&in_this_library, &library) == 0) return false;
  if (::dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) != nullptr) return true;
  static_cast<void>(::dlerror());  // this is the program itself, whose next dlerror() is not to report it
  return false;
}

/// Set as the library is loaded: its first use of Sampan could be in a destructor that dlclose runs.
inline const bool library_stays_loaded = keep_library_loaded();

}  // namespace sampan::detail

#pragma GCC visibility pop

#endif
