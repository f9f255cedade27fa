// The bodies of io/logs/progress_bar.hpp.
#pragma once

#include <sampan/io/logs/progress_bar.hpp>

namespace sampan::io {

SAMPAN_BODY ProgressBar::ProgressBar(std::string_view label, Index total_steps, const ProgressOptions& options)
    : stream_(options.stream),
      on_terminal_(is_terminal(stream_)),
      interval_(on_terminal_ ? options.redraw_every : options.log_every),
      next_report_(on_terminal_ ? 0 : interval_) {
  if (total_steps < 0) detail::fail<ValueError>("ProgressBar: needs zero or more steps, but got ", total_steps);
  progress_.label = detail::printable(label);
  progress_.total_steps = total_steps;
}

SAMPAN_BODY ProgressBar::~ProgressBar() {
  try {
    finish();
  } catch (const std::bad_alloc&) {
    // A last report is not worth ending the program for.
  }
}

SAMPAN_BODY void ProgressBar::step(Index samples) {
  if (samples < 0) detail::fail<ValueError>("ProgressBar: needs zero or more samples, but got ", samples);
  if (progress_.finished) return;
  ++progress_.steps;
  progress_.samples += samples;
  if (const double now = elapsed(); now >= next_report_) {
    next_report_ = now + interval_;
    report();
  }
}

SAMPAN_BODY void ProgressBar::step(Index samples, double loss) {
  if (samples > 0) {
    loss_sum_ += loss * static_cast<double>(samples);
    loss_samples_ += samples;
  }
  step(samples);
}

SAMPAN_BODY void ProgressBar::finish() {
  if (progress_.finished) return;
  progress_.finished = true;
  report();
}

SAMPAN_BODY bool ProgressBar::is_terminal(std::FILE* stream) {
  const char* const kind = std::getenv("TERM");
  return stream != nullptr && ::isatty(::fileno(stream)) == 1 && (kind == nullptr || std::string_view(kind) != "dumb");
}

SAMPAN_BODY std::size_t ProgressBar::usable_columns() const {
  winsize size{};
  return ::ioctl(::fileno(stream_), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col - 1 : 79;
}

SAMPAN_BODY void ProgressBar::report() {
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

}  // namespace sampan::io
