#pragma once

#include <sys/wait.h>
#include <unistd.h>

namespace sampan::test {

/// Whether `body` returns true in a forked child, and in time.
template <class Body>
bool holds_in_child(const Body& body) noexcept {
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(20);
    ::_exit(body() ? 0 : 1);
  }
  int status = -1;
  return child > 0 && ::waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace sampan::test
