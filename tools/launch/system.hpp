// The launcher's use of Linux: descriptors, signals and child processes.
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

namespace launch {

/// Passes on the result of a system call, unless it is a failure.
inline int checked(int result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~Descriptor() { close(); }

  /// Negative once it is closed, which makes poll() pass over it.
  int get() const { return number_; }
  void close() {
    if (number_ >= 0) ::close(std::exchange(number_, -1));
  }

 private:
  int number_;
};

struct Pipe {
  Descriptor reader, writer;
};

inline Pipe make_pipe() {
  std::array<int, 2> ends{};
  checked(::pipe2(ends.data(), O_CLOEXEC), "cannot make a pipe");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

/// As a shell reports it.
inline int exit_code(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

/// From now on, a descendant whose parent ends becomes this process's child.
inline void adopt_orphans() { checked(::prctl(PR_SET_CHILD_SUBREAPER, 1), "cannot become a subreaper"); }

inline std::vector<pid_t> children() {
  std::vector<pid_t> found;
  DIR* const folder = ::opendir("/proc");
  if (folder == nullptr) return found;
  while (const dirent* const entry = ::readdir(folder)) {
    const pid_t process = std::atoi(entry->d_name);
    if (process <= 0) continue;
    // "PID (NAME) STATE PARENT ...", where NAME can hold anything.
    std::ostringstream all;
    all << std::ifstream("/proc/" + std::to_string(process) + "/stat").rdbuf();
    const std::string fields = all.str();
    std::istringstream after_name(fields.substr(fields.rfind(')') + 1));
    char state = 0;
    pid_t parent = 0;
    if (after_name >> state >> parent && parent == ::getpid()) found.push_back(process);
  }
  ::closedir(folder);
  return found;
}

/// Kills a generation at a time, after adopt_orphans(). A child keeps its id until it is reaped, so no stranger is hit.
/// It gives up on one that outlasts SIGKILL by ten seconds, as one stuck in a driver can.
inline void kill_descendants() {
  for (int attempt = 0; attempt < 1000; ++attempt) {
    pid_t ended = 0;
    do ended = ::waitpid(-1, nullptr, WNOHANG);
    while (ended > 0);
    if (ended < 0) return;
    for (const pid_t child : children()) ::kill(child, SIGKILL);
    ::usleep(10'000);
  }
}

}  // namespace launch
