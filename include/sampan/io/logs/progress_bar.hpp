// A progress bar for a training or evaluation loop.
#pragma once

#include <sys/ioctl.h>
#include <unistd.h>

#include <chrono>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <sampan/io/logs/progress_line.hpp>
#include <string>
#include <string_view>

namespace sampan::io {

/// Options of a ProgressBar.
struct ProgressOptions {
  /// Null for silence, as on every process but one of a distributed job.
  std::FILE* stream = stderr;
  /// Seconds between redraws on a terminal.
  double redraw_every = 0.1;
  /// Seconds between lines anywhere else.
  double log_every = 5;
};

/// Shows the steps done, the mean loss and the samples a second since it was made, and the time left. On a terminal it
/// redraws one line; elsewhere it writes a plain line now and then. A step that shows nothing only reads the clock.
class ProgressBar {
 public:
  ProgressBar(std::string_view label, Index total_steps, const ProgressOptions& options = {})
      : stream_(options.stream),
        on_terminal_(is_terminal(stream_)),
        interval_(on_terminal_ ? options.redraw_every : options.log_every),
        next_report_(on_terminal_ ? 0 : interval_) {
    if (total_steps < 0) detail::fail<ValueError>("ProgressBar: needs zero or more steps, but got ", total_steps);
    progress_.label = detail::printable(label);
    progress_.total_steps = total_steps;
  }
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  /// Finishes, so that whatever is printed next, an error too, starts on a line of its own.
  ~ProgressBar() {
    try {
      finish();
    } catch (const std::bad_alloc&) {
      // A last report is not worth ending the program for.
    }
  }

  /// Counts one step over `samples` samples.
  void step(Index samples) {
    if (samples < 0) detail::fail<ValueError>("ProgressBar: needs zero or more samples, but got ", samples);
    if (progress_.finished) return;
    ++progress_.steps;
    progress_.samples += samples;
    if (const double now = elapsed(); now >= next_report_) {
      next_report_ = now + interval_;
      report();
    }
  }

  /// The same, with their mean loss.
  void step(Index samples, double loss) {
    if (samples > 0) {
      loss_sum_ += loss * static_cast<double>(samples);
      loss_samples_ += samples;
    }
    step(samples);
  }

  /// Writes the final line. Later calls and steps do nothing.
  void finish() {
    if (progress_.finished) return;
    progress_.finished = true;
    report();
  }

 private:
  using Clock = std::chrono::steady_clock;

  static bool is_terminal(std::FILE* stream) {
    const char* const kind = std::getenv("TERM");
    return stream != nullptr && ::isatty(::fileno(stream)) == 1 &&
           (kind == nullptr || std::string_view(kind) != "dumb");
  }

  double elapsed() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  /// Asked each time, since the window can be resized. Some terminals wrap as soon as the last column is written.
  std::size_t usable_columns() const {
    winsize size{};
    return ::ioctl(::fileno(stream_), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col - 1 : 79;
  }

  void report() {
    if (stream_ == nullptr) return;
    progress_.seconds = elapsed();
    if (loss_samples_ > 0) progress_.loss = loss_sum_ / static_cast<double>(loss_samples_);
    const std::string line = on_terminal_
                                 ? detail::text("\r", detail::terminal_progress_line(progress_, usable_columns()),
                                                "\x1b[K", progress_.finished ? "\n" : "")
                                 : detail::plain_progress_line(progress_) + '\n';
    std::fputs(line.c_str(), stream_);
    std::fflush(stream_);
  }

  std::FILE* stream_;
  bool on_terminal_;
  double interval_;
  double next_report_;
  Clock::time_point start_ = Clock::now();
  detail::Progress progress_;
  double loss_sum_ = 0;
  Index loss_samples_ = 0;
};

}  // namespace sampan::io
