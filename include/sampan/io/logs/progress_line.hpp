// The text of a progress report.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <optional>
#include <sampan/core/element.hpp>
#include <sampan/core/error.hpp>
#include <sampan/io/files/printable.hpp>
#include <string>
#include <string_view>

namespace sampan::detail {

struct Progress {
  std::string label;
  Index total_steps = 0;
  Index steps = 0;
  Index samples = 0;
  std::optional<double> loss;
  double seconds = 0;
  bool finished = false;
};

std::string plain_progress_line(const Progress& progress);

/// At most `columns` bytes, and so no wider: a line that wraps cannot be drawn over.
std::string terminal_progress_line(const Progress& progress, std::size_t columns);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/logs/impl/progress_line.ipp>
#endif
