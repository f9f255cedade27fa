#pragma once

#if defined(_WIN32)
#include "support/system.hpp"
#else
#include <sys/wait.h>
#include <unistd.h>
#endif

namespace sampan::test {

/// Whether `body` returns true in a forked child, and in time. On Windows the case counts as skipped.
template <class Body>
bool holds_in_child([[maybe_unused]] const Body& body) noexcept {
#if defined(_WIN32)
  skip_part("Windows has no fork");
  return true;
#else
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(20);
    ::_exit(body() ? 0 : 1);
  }
  int status = -1;
  return child > 0 && ::waitpid(child, &status, 0) == child && status == 0;
#endif
}

}  // namespace sampan::test
