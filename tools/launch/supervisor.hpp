// Runs a job's processes to their end.
#pragma once

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstring>
#include <optional>
#include <sampan/core/error.hpp>
#include <string>
#include <utility>
#include <vector>

#include "options.hpp"
#include "output.hpp"
#include "plan.hpp"
#include "process.hpp"
#include "system.hpp"

namespace launch {

class Supervisor {
 public:
  /// `signals` are blocked. `lifeline` is a pipe that closes when the process that the user started has died.
  Supervisor(const Options& options, const sigset_t& signals, Descriptor lifeline)
      : options_(options),
        plan_(plan_for(options)),
        signals_(checked(::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "cannot watch for signals")),
        lifeline_(std::move(lifeline)) {}

  /// The launcher's exit status.
  int run() {
    for (const Part& part : plan_.parts) processes_.push_back(start(part, options_.command));
    while (!is_abandoned() && (runs_any(true) || runs_any(false))) wait_for_events();

    kill_descendants();
    for (Process& process : processes_) {
      drain(process);
      for (Stream& stream : process.streams) stream.finish(output_);
    }
    if (failures_ > 1) say(failures_, " of ", processes_.size(), " processes failed; first, ", first_failure_);
    // The reader can take its time over the rest, unless the launcher is told to stop.
    alarm_.reset();
    if (is_told_to_stop_) alarm_ = Clock::now() + std::chrono::seconds(1);
    next_signal_ = SIGTERM;
    while (!is_abandoned() && !output_.empty() && next_signal_ == SIGTERM) wait_for_events();
    return status_;
  }

 private:
  using Clock = std::chrono::steady_clock;

  template <class... Pieces>
  void say(const Pieces&... pieces) {
    output_.add(STDERR_FILENO, sampan::detail::text("sampan_launch: ", pieces..., "\n"));
  }

  bool is_abandoned() const { return lifeline_.get() < 0; }

  bool runs_any(bool servers) const {
    return std::ranges::any_of(processes_,
                               [&](const Process& each) { return each.id != 0 && each.is_server == servers; });
  }

  void signal_all(int signal) const {
    for (const Process& process : processes_) {
      // A process can leave its group.
      if (process.id != 0) ::kill(::getpgid(process.id) == process.id ? -process.id : process.id, signal);
    }
  }

  void wait_for_events() {
    std::vector<pollfd> watched{{lifeline_.get(), POLLIN, 0},
                                {signals_.get(), POLLIN, 0},
                                output_.watch(STDOUT_FILENO),
                                output_.watch(STDERR_FILENO)};
    const std::size_t first_stream = watched.size();
    for (const Process& process : processes_) {
      for (const Stream& stream : process.streams)
        watched.push_back({output_.is_full() ? -1 : stream.source(), POLLIN, 0});
    }
    long long patience = -1;
    if (alarm_)
      patience = std::max<long long>(0, std::chrono::ceil<std::chrono::milliseconds>(*alarm_ - Clock::now()).count());
    if (::poll(watched.data(), watched.size(), static_cast<int>(patience)) < 0 && errno != EINTR) checked(-1, "poll");

    if (watched[0].revents != 0) lifeline_.close();
    const bool was_broken = output_.is_broken();
    output_.handle(watched[2]);
    output_.handle(watched[3]);
    if (output_.is_broken() && !was_broken) stop_for_want_of_a_reader();
    const pollfd* next = watched.data() + first_stream;
    for (Process& process : processes_) {
      for (Stream& stream : process.streams) {
        if ((next++)->revents != 0) stream.read(output_);
      }
    }
    for (signalfd_siginfo info{}; ::read(signals_.get(), &info, sizeof info) > 0;)
      take(static_cast<int>(info.ssi_signo));
    if (alarm_ && Clock::now() >= *alarm_) escalate();
  }

  void take(int signal) {
    if (signal == SIGCHLD) return reap();
    // The processes are in a session with no terminal, where SIGTSTP may stop nothing.
    signal_all(signal == SIGTSTP ? SIGSTOP : signal);
    if (signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT) {
      is_told_to_stop_ = true;
      signal_all(SIGCONT);
      start_grace();
    }
  }

  void reap() {
    int wait_status = 0;
    for (pid_t id = 0; (id = ::waitpid(-1, &wait_status, WNOHANG)) > 0;) {
      const auto process = std::ranges::find(processes_, id, &Process::id);
      if (process == processes_.end()) continue;
      process->id = 0;
      drain(*process);
      if (wait_status != 0) note_failure(*process, wait_status);
      if (failures_ == 0 || runs_any(false)) continue;
      // Servers that have no trainer left have nothing to save.
      options_.grace = std::min(options_.grace, std::chrono::seconds(2));
      alarm_ = std::min(alarm_.value_or(Clock::time_point::max()), Clock::now() + options_.grace);
    }
  }

  /// Takes in its last words. It is bounded, because a process that it has started can go on writing.
  void drain(Process& process) {
    for (Stream& stream : process.streams) {
      for (int reads = 0; reads < 20 && stream.read(output_);) ++reads;
    }
  }

  void note_failure(const Process& process, int wait_status) {
    using sampan::detail::text;
    const int signal = WTERMSIG(wait_status);
    const std::string failure =
        WIFSIGNALED(wait_status) ? text(process.name, " was ended by signal ", signal, " (", ::strsignal(signal), ")")
                                 : text(process.name, " exited with status ", WEXITSTATUS(wait_status));
    say(failure);
    if (failures_++ == 0) first_failure_ = failure;
    if (status_ == 0) status_ = exit_code(wait_status);
    // Whether a job can do without a trainer is for its servers to say.
    if (process.is_server || options_.servers == 0) start_grace();
  }

  void stop_for_want_of_a_reader() {
    say("its output is closed or cannot be written, so the job is stopped");
    if (status_ == 0) status_ = 128 + SIGPIPE;
    if (next_signal_ == SIGTERM && (runs_any(true) || runs_any(false))) alarm_ = Clock::now();
  }

  void start_grace() {
    if (!alarm_) alarm_ = Clock::now() + options_.grace;
  }

  void escalate() {
    std::string names;
    for (const Process& process : processes_) {
      if (process.id != 0) names.append(names.empty() ? "" : ", ").append(process.name);
    }
    if (!names.empty()) say("sending ", next_signal_ == SIGTERM ? "SIGTERM" : "SIGKILL", " to ", names);
    signal_all(std::exchange(next_signal_, SIGKILL));
    signal_all(SIGCONT);
    alarm_ = Clock::now() + std::max(options_.grace, std::chrono::seconds(1));
  }

  Options options_;
  Plan plan_;
  Descriptor signals_;
  Descriptor lifeline_;
  Output output_;
  std::vector<Process> processes_;
  std::optional<Clock::time_point> alarm_;
  int next_signal_ = SIGTERM;
  bool is_told_to_stop_ = false;
  int failures_ = 0;
  std::string first_failure_;
  int status_ = 0;
};

}  // namespace launch
