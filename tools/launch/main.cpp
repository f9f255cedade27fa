// sampan_launch: starts a whole job on one machine.
//
// It is two processes, because one that is killed can clean nothing up. The first only passes signals on to the second,
// the supervisor, which runs the job. Whichever outlives the other kills what is left.
#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <exception>
#include <optional>
#include <span>
#include <utility>

#include "options.hpp"
#include "supervisor.hpp"
#include "system.hpp"

namespace {

using namespace launch;

void complain(const char* what, const char* advice = "") {
  std::fprintf(stderr, "sampan_launch: %s%s\n", what, advice);
}

/// A pipe must not be given the number of a standard stream that was closed.
void fill_standard_streams() {
  for (int number = 0; number <= STDERR_FILENO; ++number) {
    if (::fcntl(number, F_GETFD) < 0) checked(::open("/dev/null", O_RDWR), "cannot open /dev/null");
  }
}

/// Each process takes two descriptors, and each server a third.
void allow_descriptors(const Options& options) {
  const rlim_t needed = 64 + 3 * static_cast<rlim_t>(options.servers + options.trainers);
  if (rlimit limit{}; ::getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < needed) {
    limit.rlim_cur = std::min(needed, limit.rlim_max);
    ::setrlimit(RLIMIT_NOFILE, &limit);
  }
}

/// Returns those that are to be waited for.
sigset_t block_signals() {
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT}) {
    ::sigaddset(&signals, signal);
  }
  // nohup has the last word.
  if (struct sigaction action{}; ::sigaction(SIGHUP, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) {
    ::sigaddset(&signals, SIGHUP);
  }
  sigset_t blocked = signals;
  ::sigaddset(&blocked, SIGPIPE);
  ::sigprocmask(SIG_BLOCK, &blocked, nullptr);
  // If SIGCHLD is ignored, exit statuses are lost; and a script's `&` would make the job deaf to the other two.
  for (const int signal : {SIGCHLD, SIGINT, SIGQUIT}) std::signal(signal, SIG_DFL);
  return signals;
}

int supervise(const Options& options, const sigset_t& signals, Descriptor lifeline) {
  // Out of reach of what is sent to the launcher's group: Ctrl-C must arrive once, and SIGKILL must spare the cleaner.
  checked(::setsid(), "cannot start a session");
  adopt_orphans();
  try {
    return Supervisor(options, signals, std::move(lifeline)).run();
  } catch (...) {
    kill_descendants();
    throw;
  }
}

int relay_signals(pid_t supervisor, const sigset_t& signals) {
  int wait_status = 0;
  while (::waitpid(supervisor, &wait_status, WNOHANG) == 0) {
    const int signal = ::sigwaitinfo(&signals, nullptr);
    if (signal > 0 && signal != SIGCHLD) ::kill(supervisor, signal);
    if (signal == SIGTSTP) ::raise(SIGSTOP);
  }
  if (WIFSIGNALED(wait_status)) {
    kill_descendants();
    complain("its supervising process was killed, and so the job was too");
  }
  return exit_code(wait_status);
}

int run(const Options& options) {
  fill_standard_streams();
  allow_descriptors(options);
  const sigset_t signals = block_signals();
  adopt_orphans();
  Pipe lifeline = make_pipe();
  const pid_t supervisor = checked(::fork(), "cannot start a process");
  if (supervisor != 0) return relay_signals(supervisor, signals);
  lifeline.writer.close();
  return supervise(options, signals, std::move(lifeline.reader));
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (const std::optional<Options> options = parse_options(std::span(argv + 1, argv + argc))) return run(*options);
    std::fputs(usage, stdout);
    return 0;
  } catch (const sampan::ValueError& error) {
    complain(error.what(), "; see sampan_launch --help");
    return 2;
  } catch (const CannotRun& error) {
    complain(error.what());
    return error.code() == std::errc::no_such_file_or_directory ? 127 : 126;
  } catch (const std::exception& error) {
    complain(error.what());
    return 1;
  }
}
