// The bodies of io/logs/progress_line.hpp.
#pragma once

#include <sampan/io/logs/progress_line.hpp>

namespace sampan::detail {

/// As in "0:07" and "1:02:03".
inline std::string clock_text(double seconds) {
  const auto whole = convert<Index>(std::round(seconds));
  const auto two_digits = [](Index value) { return text(value < 10 ? ":0" : ":", value); };
  if (whole < 3600) return text(whole / 60, two_digits(whole % 60));
  return text(whole / 3600, two_digits(whole / 60 % 60), two_digits(whole % 60));
}

/// With `decimals` places, unless that would be very long or show only zeros.
inline std::string decimal_text(double value, int decimals) {
  const double magnitude = std::abs(value);
  const bool fixed = magnitude == 0 || (magnitude >= std::pow(10.0, 1 - decimals) && magnitude < 1e9);
  std::array<char, 32> digits{};
  const auto format = fixed ? std::chars_format::fixed : std::chars_format::scientific;
  return {digits.data(),
          std::to_chars(digits.data(), digits.data() + digits.size(), value, format, fixed ? decimals : 2).ptr};
}

/// Everything but the label and the bar.
inline std::string progress_figures(const Progress& progress) {
  std::string out = text(progress.steps, "/", progress.total_steps);
  if (progress.loss) out += text("  loss ", decimal_text(*progress.loss, 4));
  if (progress.steps == 0 || progress.seconds <= 0) return out;
  const double rate = static_cast<double>(progress.samples) / progress.seconds;
  out += text("  ", decimal_text(rate, rate < 10 ? 2 : 0), " samples/s  ");
  if (progress.finished) return text(out, "took ", clock_text(progress.seconds));
  const auto steps_left = static_cast<double>(std::max<Index>(progress.total_steps - progress.steps, 0));
  return text(out, clock_text(progress.seconds / static_cast<double>(progress.steps) * steps_left), " left");
}

SAMPAN_BODY std::string plain_progress_line(const Progress& progress) {
  return text(progress.label, progress.label.empty() ? "" : "  ", progress_figures(progress));
}

SAMPAN_BODY std::string terminal_progress_line(const Progress& progress, std::size_t columns) {
  // The bar's width allows for long figures, so that it stays still while they change.
  const std::size_t taken = progress.label.size() + 2 * text(progress.total_steps).size() + 48;
  const std::size_t width = std::min<std::size_t>(columns - std::min(columns, taken), 30);
  std::string line;
  if (width < 5) {
    line = plain_progress_line(progress);
  } else {
    const double share = progress.steps >= progress.total_steps
                             ? 1
                             : static_cast<double>(progress.steps) / static_cast<double>(progress.total_steps);
    std::string bar(static_cast<std::size_t>(share * static_cast<double>(width)), '=');
    if (bar.size() < width) bar += '>';
    bar.resize(width, ' ');
    line = text(progress.label, progress.label.empty() ? "[" : " [", bar, "] ", progress_figures(progress));
  }
  line.resize(std::min(line.size(), columns));
  while (!is_utf8(line)) line.pop_back();
  return line;
}

}  // namespace sampan::detail
