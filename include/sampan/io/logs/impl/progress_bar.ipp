// The bodies of io/logs/progress_bar.hpp.
#pragma once

#include <sampan/core/os/terminal.hpp>
#include <sampan/io/logs/progress_bar.hpp>

namespace sampan::io {

SAMPAN_BODY ProgressBar::ProgressBar(std::string_view label, Index total_steps, const ProgressOptions& options)
    : stream_(options.stream),
      on_terminal_(stream_ != nullptr && detail::prepare_terminal(stream_)),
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

SAMPAN_BODY std::size_t ProgressBar::usable_columns() const {
  const int columns = detail::terminal_columns(stream_);
  return columns > 0 ? static_cast<std::size_t>(columns - 1) : 79;
}

SAMPAN_BODY void ProgressBar::report() {
  if (stream_ == nullptr) return;
  progress_.seconds = elapsed();
  if (loss_samples_ > 0) progress_.loss = loss_sum_ / static_cast<double>(loss_samples_);
  const std::string line = on_terminal_
                               ? detail::text("\r", detail::terminal_progress_line(progress_, usable_columns()),
                                              "\x1b[K", progress_.finished ? "\n" : "")
                               : detail::plain_progress_line(progress_) + '\n';
  detail::write_utf8(stream_, line);
}

}  // namespace sampan::io
