// Threads and forks, as the operating system sees them.
#pragma once

#include <pthread.h>
#include <unistd.h>

#include <memory>

#if defined(__linux__)
#include <sys/syscall.h>
#endif

namespace sampan::detail {

/// Whether this is the thread with which the process began.
inline bool is_main_thread() {
#if defined(__linux__)
  return ::syscall(SYS_gettid) == ::getpid();
#else
  return ::pthread_main_np() != 0;
#endif
}

/// Makes each object anew without destroying it. A forked child does this to what belonged to its parent's other
/// threads: it may have been locked or half written, and its destructor would wait for them for ever.
template <class... Objects>
void abandon(Objects&... objects) {
  (std::construct_at(std::addressof(objects)), ...);
}

}  // namespace sampan::detail
