// Starts one process of a job.
#pragma once

#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <sampan/io/files/printable.hpp>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "output.hpp"
#include "plan.hpp"
#include "system.hpp"

namespace launch {

struct CannotRun : std::system_error {
  using std::system_error::system_error;
};

struct Process {
  std::string name;
  bool is_server;
  /// Also its process group's. It is 0 once the process has been reaped, when the id can be another's.
  pid_t id;
  std::array<Stream, 2> streams;
};

/// Runs in the child. It returns only if the program cannot be started.
inline void become(const Part& part, std::vector<std::string> command, pid_t parent, int out, int errors) {
  ::setpgid(0, 0);
  // For when both of the launcher's processes are killed at once.
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != parent) return;
  const int nothing = ::open("/dev/null", O_RDONLY | O_CLOEXEC);
  if (::dup2(nothing, STDIN_FILENO) < 0 || ::dup2(out, STDOUT_FILENO) < 0 || ::dup2(errors, STDERR_FILENO) < 0) return;
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);

  for (const char* const name : placing_variables) ::unsetenv(name);
  for (const auto& [name, value] : part.variables) ::setenv(name.c_str(), value.c_str(), 1);
  std::vector<char*> arguments(command.size() + 1);
  for (std::size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();
  ::execvp(arguments[0], arguments.data());
}

inline Process start(const Part& part, const std::vector<std::string>& command) {
  Pipe out = make_pipe();
  Pipe errors = make_pipe();
  Pipe failure = make_pipe();  // closed by a successful exec
  const pid_t parent = ::getpid();
  const pid_t id = checked(::fork(), "cannot start a process");
  if (id == 0) {
    become(part, command, parent, out.writer.get(), errors.writer.get());
    const int reason = errno;
    ::_exit(::write(failure.writer.get(), &reason, sizeof reason) > 0 ? 127 : 126);
  }
  failure.writer.close();
  if (int reason = 0; ::read(failure.reader.get(), &reason, sizeof reason) > 0) {
    throw CannotRun(reason, std::generic_category(), "cannot run " + sampan::detail::in_quotes(command[0]));
  }
  return {part.name,
          part.is_server,
          id,
          {Stream(std::move(out.reader), STDOUT_FILENO, part.name),
           Stream(std::move(errors.reader), STDERR_FILENO, part.name)}};
}

}  // namespace launch
