// The optimizer's passes over all parameters: some that read, for checks and norms, and one that writes. Whatever a
// step decides stays in the device's memory, so the host need not wait for it and a captured step follows it.
#pragma once

#include <cstdint>
#include <sampan/core/element.hpp>
#include <sampan/engine/lane.hpp>
#include <sampan/engine/problems/refusal.hpp>
#include <span>

namespace sampan::detail {

/// All doubles, so that each can also be seen as an array of one element.
struct StepControl {
  double lr = 0;
  double updates = 0;  ///< that were not skipped
  double loss_scale = 1;
  double good_steps = 0;  ///< in a row, since the scale last changed
  double bad_steps = 0;
  /// The gradients are `loss_scale * weight` times too large. At zero, the step is passed over. A loss that is not
  /// finite leaves its value here, and so reaches the step through any merge or sum over processes.
  double weight = 1;
  double skipped = 0;  ///< steps in a row that were not finite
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

/// Where a Program's state array number `slot` is among a parameter's. Those of policies that pass over the parameter
/// are left out, and have their bits set in `absent`.
SAMPAN_HD int state_position(int slot, std::uint64_t absent) {
  int position = slot;
  for (int earlier = 0; absent != 0 && earlier < slot; ++earlier)
    position -= static_cast<int>((absent >> earlier) & 1U);
  return position;
}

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
  const char* name = nullptr;       ///< in the host's memory
  std::uint64_t absent_states = 0;  ///< as in state_position
  /// Optional. Each element of the gradient is a sum of at most `term_count` of these, which may be quicker to check.
  const void* summands = nullptr;
  Index summand_count = 0;
  Index term_count = 0;
};

struct TargetName {
  const UpdateTarget* targets;

  SAMPAN_HD const char* operator()(Index position) const { return targets[position].name; }
};

/// How many sums a reading pass takes: the first shows whether the gradients are finite, and a policy has the others.
inline constexpr int sums_per_pass = 4;

/// One number of any floating-point type.
struct AnyReal {
  const void* data = nullptr;
  DType dtype = DType::f64;

  SAMPAN_HD double read() const {
    if (dtype == DType::f64) return *static_cast<const double*>(data);
    if (dtype == DType::f32) return *static_cast<const float*>(data);
    return dtype == DType::f16 ? convert<double>(*static_cast<const float16*>(data))
                               : convert<double>(*static_cast<const bfloat16*>(data));
  }
};

/// The small arrays of one step, in the device's memory.
struct StepTables {
  StepControl* control;
  const double* lr_factors;  ///< the schedule's factor for update n is at n % window
  Index window;
  double* sums;  ///< [passes, target_count + 1, sums_per_pass], at first zero; each last row has the totals
  int passes;
  Index target_count;
  double max_skips = 0x1p53;    ///< in a row; the next step that is not finite is refused
  bool checks_squares = false;  ///< CheckGradients also finds those whose squares overflow
  AnyReal loss{};               ///< if there is one, it is checked too, which saves a GPU the launch of a MarkNonFinite

  SAMPAN_HD double* sums_of(int pass, Index target) const {
    return sums + (pass * (target_count + 1) + target) * sums_per_pass;
  }
  SAMPAN_HD double* totals_of(int pass) const { return sums_of(pass, target_count); }

  SAMPAN_HD double lr() const { return control->lr * lr_factors[static_cast<Index>(control->updates) % window]; }
  SAMPAN_HD double gradient_factor() const {
    return is_empty() ? 0 : 1 / (control->loss_scale * (is_finite(control->weight) ? control->weight : 1));
  }
  /// Times this, a gradient stays finite exactly if it passes CheckGradients.
  template <class T>
  SAMPAN_HD T check_factor() const {
    if (!checks_squares) return 1;
    const double root_of_limit = sizeof(T) == sizeof(float) ? 0x1p64 : 0x1p512;
    const double factor = gradient_factor();
    return static_cast<T>(root_of_limit * (factor < 0x1p32 ? factor : 0x1p32));
  }
  SAMPAN_HD bool skips() const { return is_empty() || is_bad(); }
  /// Whether the skip is an error.
  SAMPAN_HD bool refuses() const { return is_bad() && control->skipped >= max_skips; }

  /// What is not finite. `name_of(position)` gives a target's name.
  template <class NameOf>
  SAMPAN_HD Refusal refusal(const NameOf& name_of) const {
    Refusal found{static_cast<std::int64_t>(control->updates), static_cast<Index>(control->skipped)};
    found.set_loss(weight_or_loss());
    // In the order in which the sums were taken, since one bad norm spoils the later ones of all targets.
    for (int sum = 0; sum < passes * sums_per_pass; ++sum) {
      for (Index target = 0; target < target_count; ++target) {
        if (is_finite(sums_of(passes - 1 - sum / sums_per_pass, target)[sum % sums_per_pass])) continue;
        found.findings |= sum == 0 ? Index{Refusal::bad_gradient} : Index{Refusal::bad_sums};
        found.name = name_of(target);
        return found;
      }
    }
    return found;
  }

  /// Counts the step, and adapts the loss scale.
  SAMPAN_HD void finish(const Scaling& scaling) const {
    const bool counts = !is_empty() && !refuses();
    const bool bad = is_bad();
    forget_loss();
    if (!counts) return;
    StepControl& now = *control;
    if (!bad) ++now.updates;
    now.skipped = bad ? now.skipped + 1 : 0;
    now.good_steps = bad ? 0 : now.good_steps + 1;
    now.bad_steps = bad ? now.bad_steps + 1 : 0;
    if (now.good_steps < scaling.growth_interval && now.bad_steps < scaling.backoff_interval) return;
    now.good_steps = now.bad_steps = 0;
    const double scale = now.loss_scale * (bad ? scaling.backoff : scaling.growth);
    if (scale <= largest_loss_scale) now.loss_scale = scale < 1 ? 1 : scale;
  }

  SAMPAN_HD void forget_loss() const {
    if (!is_finite(control->weight)) control->weight = 1;
  }

 private:
  SAMPAN_HD bool is_empty() const { return is_finite(control->weight) && control->weight <= 0; }

  /// Finite only if both are.
  SAMPAN_HD double weight_or_loss() const {
    return loss.data != nullptr && is_finite(control->weight) ? loss.read() : control->weight;
  }

  SAMPAN_HD bool is_bad() const {
    bool finite = is_finite(weight_or_loss());
    for (int pass = 0; pass < passes; ++pass) {
      for (int i = 0; i < sums_per_pass; ++i) finite = finite && is_finite(totals_of(pass)[i]);
    }
    return !finite && !is_empty();
  }
};

/// The sum of these is finite exactly if the gradients are: they are too small to add up to infinity.
template <class L>
SAMPAN_HD L finiteness_term(const L& gradient) {
  return gradient * 0x1p-64;
}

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

/// One element's state, to be read in double.
template <class T>
struct WideState {
  const T* first;
  Index stride;

  SAMPAN_HD Lane<double> load(int slot) const { return first[slot * stride]; }
  SAMPAN_HD void store(int /*slot*/, const Lane<double>& /*lanes*/) const {}
};

/// Whether the gradients were finite, but a policy's terms were too large for the type in which they were taken.
SAMPAN_HD bool needs_wider_terms(const double* sums) {
  return is_finite(sums[0]) && !(is_finite(sums[1]) && is_finite(sums[2]) && is_finite(sums[3]));
}

/// Adds one element's terms to `sums`, computed in double: in float, the square of 1e20 is infinite.
template <class Program, int Pass, class T>
SAMPAN_HD void add_wide_terms(const typename Program::Prepared& prepared, const UpdateTarget& target, Index at,
                              T gradient, double* sums) {
  const T* const values = static_cast<const T*>(target.value);
  const T* const states = Program::states > 0 && target.state != nullptr ? static_cast<const T*>(target.state) : values;
  Lane<double> terms[sums_per_pass] = {0, 0, 0, 0};
  Program::template measure<Pass>(prepared, Lane<double>(values[at]), Lane<double>(gradient),
                                  WideState<T>{states + at, target.state_stride}, terms);
  for (int i = 0; i < sums_per_pass; ++i) sums[i] += terms[i].value;
}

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

/// The only reading pass of a program without sums. The first sum of each target whose gradient is not finite, and of
/// the totals, becomes so too. If only its square is not, the target's second sum does in place of its first.
template <class T>
struct CheckGradients {
  StepTables tables;
  std::span<const UpdateTarget> targets;
};

/// Copies to `mark` each of `values` that is not finite, unless there is a `weight` and that is zero.
template <class T>
struct MarkNonFinite {
  std::span<const AnyReal> values;  ///< the list is in the host's memory
  AnyReal weight;
  T* mark;
};

template <class T>
SAMPAN_HD void mark_non_finite(const AnyReal& value, const AnyReal& weight, T* mark) {
  const double found = value.read();
  if (is_finite(found)) return;
  if (weight.data == nullptr || !is_finite(weight.read()) || weight.read() != 0) *mark = found;
}

/// When a GPU reports a step that it refuses.
enum class Reporting : std::uint8_t { never, with_findings, always };

/// Applies the program to every element unless the step is skipped, and finishes the step.
template <class T, class Program>
struct Update {
  Program program;
  StepTables tables;
  std::span<const UpdateTarget> targets;
  Scaling scaling{};
  Reporting reporting = Reporting::never;
};

}  // namespace sampan::detail
