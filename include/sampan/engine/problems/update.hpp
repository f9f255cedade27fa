// The optimizer's passes over all parameters: some that read, for checks and norms, and one that writes. Whatever a
// step decides stays in the device's memory, so the host need not wait for it and a captured step follows it.
#pragma once

#include <cstdint>
#include <sampan/core/element.hpp>
#include <span>

namespace sampan::detail {

/// All doubles, so that each can also be seen as an array of one element.
struct StepControl {
  double lr = 0;
  double updates = 0;  ///< that were not skipped
  double loss_scale = 1;
  double good_steps = 0;  ///< in a row, since the scale last changed
  double bad_steps = 0;
  double weight = 1;  ///< the gradients are `loss_scale * weight` times too large; at zero, the step is skipped
};

/// Far enough below float's limit that the factor which undoes it, and a group's weight, is never subnormal.
inline constexpr double largest_loss_scale = 0x1p64;

/// How the loss scale adapts. By default it does not.
struct Scaling {
  double growth = 1;
  double backoff = 1;
  double growth_interval = 1;
  double backoff_interval = 1;
};

/// What groups have set for one parameter. The masks have a bit for each policy of the Program.
struct ParameterSettings {
  double lr_factor = 1;
  double weight_decay = 0;
  std::uint32_t decay_replaced = 0;
  std::uint32_t excluded = 0;
  bool is_buffer = false;  ///< only averagers see it
};

/// One parameter, with everything that its update reads and writes. The untyped arrays have the problem's type.
struct UpdateTarget {
  Index size;
  void* value;
  void* state;  ///< arrays of `size` elements, `state_stride` apart
  Index state_stride;
  double* scalars;       ///< the count of its updates, then the policies' own
  const void* gradient;  ///< [size], or [row_count, row_width] if it is sparse
  ParameterSettings settings{};
  /// The rows of a sparse gradient, as MergeRows leaves them. The others are absent.
  const std::int64_t* rows = nullptr;
  Index row_count = 0;
  Index row_width = 0;   ///< zero if the gradient is dense
  bool is_idle = false;  ///< a parameter without a gradient: it is seen as a buffer, and the update is not counted
};

/// How many sums a reading pass takes: the first shows whether the gradients are finite, and a policy has the others.
inline constexpr int sums_per_pass = 4;

/// The small arrays of one step, in the device's memory.
struct StepTables {
  StepControl* control;
  const double* lr_factors;  ///< the schedule's factor for update n is at n % window
  Index window;
  double* sums;  ///< [passes, target_count + 1, sums_per_pass], at first zero; each last row has the totals
  int passes;
  Index target_count;

  SAMPAN_HD double* sums_of(int pass, Index target) const {
    return sums + (pass * (target_count + 1) + target) * sums_per_pass;
  }
  SAMPAN_HD double* totals_of(int pass) const { return sums_of(pass, target_count); }

  SAMPAN_HD double lr() const { return control->lr * lr_factors[static_cast<Index>(control->updates) % window]; }
  SAMPAN_HD double gradient_factor() const { return is_empty() ? 0 : 1 / (control->loss_scale * control->weight); }
  SAMPAN_HD bool skips() const { return is_empty() || overflowed(); }

  /// Counts the step, and adapts the loss scale.
  SAMPAN_HD void finish(const Scaling& scaling) const {
    if (is_empty()) return;
    StepControl& now = *control;
    const bool bad = overflowed();
    if (!bad) ++now.updates;
    now.good_steps = bad ? 0 : now.good_steps + 1;
    now.bad_steps = bad ? now.bad_steps + 1 : 0;
    if (now.good_steps < scaling.growth_interval && now.bad_steps < scaling.backoff_interval) return;
    now.good_steps = now.bad_steps = 0;
    const double scale = now.loss_scale * (bad ? scaling.backoff : scaling.growth);
    if (scale <= largest_loss_scale) now.loss_scale = scale < 1 ? 1 : scale;
  }

 private:
  SAMPAN_HD bool is_empty() const { return !(control->weight > 0); }

  // By the bits, which -ffast-math cannot reason away.
  SAMPAN_HD bool overflowed() const {
    constexpr std::uint64_t exponent = std::uint64_t{0x7ff} << 52;
    for (int pass = 0; pass < passes; ++pass) {
      for (int i = 0; i < sums_per_pass; ++i) {
        if ((bits_as<std::uint64_t>(totals_of(pass)[i]) & exponent) == exponent) return true;
      }
    }
    return false;
  }
};

/// One lane's worth of each state array of a parameter; only `count` elements unless it is `Whole`.
template <class L, bool Whole = true>
struct StateLanes {
  typename L::Value* first;
  Index stride;
  Index count = 0;

  SAMPAN_HD L load(int slot) const {
    return Whole ? L::load(first + slot * stride) : L::load(first + slot * stride, count);
  }
  SAMPAN_HD void store(int slot, const L& lanes) const {
    if constexpr (Whole) {
      lanes.store(first + slot * stride);
    } else {
      lanes.store(first + slot * stride, count);
    }
  }
};

// A Program has, for any lane L and StateLanes S:
//   static constexpr int states;
//   static constexpr bool has_followers;                        whether it has work for absent rows that do not move
//   bool visits_absent_rows(const ParameterSettings&) const;    whether either flag below can be set
//   struct Prepared { bool moves_absent_rows; bool follows; ... };
//   Prepared prepare(const StepTables&, const UpdateTarget&, Index position, bool commit) const;
//   template <bool Moves> static void apply(const Prepared&, L& value, L gradient, const S&);
//   template <int Pass> static void measure(const Prepared&, L value, L gradient, const S&, L* terms);
// `prepare` changes the target's scalars only with `commit`. Absent rows have the gradient zero if they move; if not,
// they are left out of the sums, and get apply<false> if the parameter `follows`.
// The CPU treats subnormal numbers as zero here: decayed moments end up there, and would slow it a hundredfold.

/// Fills in one pass of `tables.sums` with the sums of the program's terms, which start at zero.
template <class T, class Program, int Pass>
struct Measure {
  Program program;
  StepTables tables;
  std::span<const UpdateTarget> targets;  ///< in the host's memory
};

/// Applies the program to every element unless the step is skipped, and finishes the step.
template <class T, class Program>
struct Update {
  Program program;
  StepTables tables;
  std::span<const UpdateTarget> targets;
  Scaling scaling{};
};

}  // namespace sampan::detail
