// Shows that input past a limit is refused before it takes much memory.
#pragma once

#if !defined(_WIN32)
#include <sys/resource.h>
#include <unistd.h>
#endif

#include <cstddef>
#include <fstream>
#include <sampan/core/error.hpp>
#include <string_view>

#include "support/forked_child.hpp"

namespace sampan::test {

/// Whether `check` holds in a child whose address space can grow by `mebibytes` at most.
template <class Check>
bool holds_within([[maybe_unused]] std::size_t mebibytes, const Check& check) {
#if defined(_WIN32)
  skip_part("the memory is not capped");
  return check();
#else
  return holds_in_child([&] {
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    const rlim_t most = pages * static_cast<rlim_t>(::sysconf(_SC_PAGESIZE)) + (mebibytes << 20);
    const rlimit cap{most, most};
    return ::setrlimit(RLIMIT_AS, &cap) == 0 && check();
  });
#endif
}

/// Whether `read` throws an IoError with this message in such a child.
template <class Read>
bool is_refused_within(std::size_t mebibytes, std::string_view message, const Read& read) {
  return holds_within(mebibytes, [&] {
    try {
      read();
    } catch (const IoError& error) {
      return std::string_view(error.what()).find(message) != std::string_view::npos;
    }
    return false;
  });
}

}  // namespace sampan::test
