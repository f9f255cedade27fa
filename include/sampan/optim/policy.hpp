// What a policy is: one small struct that says what happens to one element of one parameter.
#pragma once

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
/// where L is one value or a register of them, and mixes with plain numbers. docs/optimizers.md has what else it can.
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
