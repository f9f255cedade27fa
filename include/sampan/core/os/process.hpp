// Threads and forks, as the operating system sees them.
#pragma once

#include <sampan/core/config.hpp>

// MinGW-w64 has POSIX threads too.
#include <pthread.h>

#include <cstdint>
#include <memory>
#include <sampan/core/os/win32.hpp>

#if !defined(_WIN32)
#include <unistd.h>
#endif
#if defined(__linux__)
#include <sys/syscall.h>
/// Whether a thread's thread_local variables still exist when its ThreadKey values are ended.
#define SAMPAN_THREAD_LOCALS_OUTLAST_KEYS 1
#else
#define SAMPAN_THREAD_LOCALS_OUTLAST_KEYS 0
#endif

namespace sampan::detail {

#if defined(_WIN32)
/// Windows knows no main thread, so it is the one that initialises the globals. Zero until it has come to this one.
inline const win32::Dword loading_thread = win32::current_thread();
#endif

/// Whether this is the thread with which the process began.
inline bool is_main_thread() {
#if defined(_WIN32)
  return loading_thread == 0 || loading_thread == win32::current_thread();
#elif defined(__linux__)
  return ::syscall(SYS_gettid) == ::getpid();
#else
  return ::pthread_main_np() != 0;
#endif
}

inline std::int64_t process_id() {
#if defined(_WIN32)
  return win32::current_process();
#else
  return ::getpid();
#endif
}

/// Unlike the guard of a static, it does not stay locked in a child that is forked while another thread is in `call`.
class Once {
 public:
  void call(void (*action)()) { ::pthread_once(&state_, action); }

 private:
  pthread_once_t state_ = PTHREAD_ONCE_INIT;
};

/// A pointer that each thread has for itself, and that is null at first. The calls return false if they fail.
class ThreadKey {
 public:
  /// A thread that ends passes its pointer to `end`. On Windows that can be null.
  bool create(void (*end)(void*)) { return ::pthread_key_create(&key_, end) == 0; }
  void* get() const { return ::pthread_getspecific(key_); }
  bool set(void* value) const { return ::pthread_setspecific(key_, value) == 0; }

 private:
  pthread_key_t key_{};
};

/// Has each fork call these. Returns false if there is no memory for that.
inline bool around_forks([[maybe_unused]] void (*before)(), [[maybe_unused]] void (*in_parent)(),
                         [[maybe_unused]] void (*in_child)()) {
#if defined(_WIN32)
  return true;
#else
  return ::pthread_atfork(before, in_parent, in_child) == 0;
#endif
}

/// Makes each object anew without destroying it. A forked child does this to what belonged to its parent's other
/// threads: it may have been locked or half written, and its destructor would wait for them for ever.
template <class... Objects>
void abandon(Objects&... objects) {
  (std::construct_at(std::addressof(objects)), ...);
}

}  // namespace sampan::detail
