// A signal's handler, and the one that it has displaced.
#pragma once

#include <csignal>

namespace sampan::detail {

class SignalHandler {
 public:
  /// From now on each such signal calls `Note`, and interrupts no call to the system.
  template <void (*Note)(int)>
  void install(int number) {
    number_ = number;
#if defined(_WIN32)
    usual_ = std::signal(number, renew_and_call<Note>);
#else
    struct sigaction action {};
    action.sa_handler = Note;
    action.sa_flags = SA_RESTART;
    ::sigaction(number, &action, &usual_);
#endif
  }

  void restore() const {
#if defined(_WIN32)
    std::signal(number_, usual_);
#else
    ::sigaction(number_, &usual_, nullptr);
#endif
  }

 private:
  int number_ = 0;
#if defined(_WIN32)
  /// Windows removes a handler as it calls it.
  template <void (*Note)(int)>
  static void renew_and_call(int number) {
    std::signal(number, renew_and_call<Note>);
    Note(number);
  }

  void (*usual_)(int) = nullptr;
#else
  struct sigaction usual_ {};
#endif
};

}  // namespace sampan::detail
