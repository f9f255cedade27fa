// What a policy is: one small struct that says what happens to one element of one parameter.
#pragma once
#include <sampan/core/begin_header.inc>

#include <array>
#include <concepts>
#include <cstdint>
#include <sampan/core/error.hpp>
#include <sampan/engine/lane.hpp>
#include <string_view>

namespace sampan::optim {

/// When a policy runs. Stages run in this order wherever they stand in the list; within one, the list decides.
/// Those before `clip` are the library's own.
enum class Stage : std::uint8_t {
  scale,        ///< multiplies the loss before backward
  per_example,  ///< runs backward for each example
  merge,        ///< gathers the gradients of several calls
  check,        ///< decides whether the step is made
  clip,         ///< bounds the gradient
  transform,    ///< changes the gradient, as a decay does
  rule,         ///< moves the parameter; a list has exactly one, and it has the member `lr`
  adjust,       ///< moves the parameter again
  averager      ///< follows the parameter; its first state array is the average, and starts as the parameter
};

/// What a policy knows of the update that is being made.
struct Step {
  double lr;
  std::int64_t count;  ///< of this parameter's updates, from 1; for an averager, of the optimizer's
  /// For a policy that declares `sums`: those of this parameter, and their totals over all that it applies to.
  const double* sums = nullptr;
  const double* totals = nullptr;
  bool exempt_from_decay = false;  ///< a group has set this parameter's `weight_decay` to zero
};

/// A policy declares
///   static constexpr Stage stage;
///   static constexpr std::string_view name;
///   static constexpr std::array state{"velocity"};    optional: arrays like the parameter, which start at zero
///   template <class L>
///   SAMPAN_HD void update(const Step& step, L& value, L& gradient, L& velocity) const;
/// where L is one value or a register of them, and mixes with plain numbers. It has the functions that `elementwise`
/// lists. A policy is trivially copyable, its stage is `clip` or a later one, and each member function but `validate`
/// needs SAMPAN_HD. These members are optional:
///
/// - `validate()` throws for bad settings.
/// - `starts_at_value`: the first array starts as the parameter, as an averager's always does. In an averager, all its
///   arrays then do.
/// - `states_in_use()`: only so many of the arrays exist, and the others read as zero.
/// - `prepare(step)` runs once for each parameter, and `update` gets its result in place of `step`.
/// - `scalars` names doubles that each parameter keeps. `prepare` gets them by reference, after `step`.
/// - `idle(constants)` passes over this update, and leaves the arrays untouched. It is not for a rule.
/// - `sums` and `measure(constants, value, gradient, state..., L* terms)` take up to three sums of `terms` before
///   anything is written. `prepare` finds them in `step.sums` and `step.totals`.
/// - `weight_decay` is a setting that groups can replace.
/// - `rests_without_gradient`: a zero gradient changes nothing, so rows that a sparse gradient lacks need no visit.
/// - `squares_gradient`: the state holds squares, so a gradient whose square overflows is refused.
/// - `lazy` is a rule's setting, as in Adam.
template <class P>
concept Policy = std::is_trivially_copyable_v<P> && requires {
  { P::stage } -> std::convertible_to<Stage>;
  { P::name } -> std::convertible_to<std::string_view>;
};

}  // namespace sampan::optim

namespace sampan::detail {

/// Refuses a setting outside [0, limit), NaN included.
void check_setting(std::string_view policy, const char* setting, double value, double limit = highest<double>);

void check_positive(std::string_view policy, const char* setting, double value);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/optim/impl/policy.ipp>
#endif

#include <sampan/core/end_header.inc>
