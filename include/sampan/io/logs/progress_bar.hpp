// A progress bar for a training or evaluation loop.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdio>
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
  ProgressBar(std::string_view label, Index total_steps, const ProgressOptions& options = {});
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  /// Finishes, so that whatever is printed next, an error too, starts on a line of its own.
  ~ProgressBar();

  /// Counts one step over `samples` samples.
  void step(Index samples);

  /// The same, with their mean loss.
  void step(Index samples, double loss);

  /// Writes the final line. Later calls and steps do nothing.
  void finish();

 private:
  using Clock = std::chrono::steady_clock;

  double elapsed() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  /// Asked each time, since the window can be resized. Some terminals wrap as soon as the last column is written.
  std::size_t usable_columns() const;

  void report();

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

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/logs/impl/progress_bar.ipp>
#endif
