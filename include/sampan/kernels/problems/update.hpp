// The optimizer's one write pass over all parameters.
#pragma once

#include <cstdint>
#include <sampan/core/element.hpp>
#include <span>

namespace sampan::detail {

/// One parameter, with everything that its update reads and writes.
template <class T>
struct UpdateTarget {
  Index size;
  T* value;
  T* state;  ///< Program::states arrays of `size` elements, `state_stride` apart
  Index state_stride;
  std::int64_t* updates;  ///< how many this parameter has had; the kernel adds one
  const T* gradient;      ///< [size], or [row_count, row_width] if there are `rows`
  /// For a row-sparse gradient, its rows as MergeRows leaves them. Every other row has the gradient zero.
  const std::int64_t* rows = nullptr;
  Index row_count = 0;
  Index row_width = 0;
};

/// Runs `program` on every element of every target. A Program has
///   static constexpr int states;
///   SAMPAN_HD auto prepare(double lr, std::int64_t update) const;   once a parameter; `update` counts from 1
///   SAMPAN_HD void apply(const auto& prepared, L& value, L& gradient, L* state) const;   for any lane L
/// The CPU treats subnormal numbers as zero here: decayed moments end up there, and would slow it a hundredfold.
template <class T, class Program>
struct Update {
  Program program;
  const double* lr;                          ///< in the device's memory
  std::span<const UpdateTarget<T>> targets;  ///< in the host's memory
};

}  // namespace sampan::detail
