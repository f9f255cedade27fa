// What a policy is: one small struct that says what happens to one element of one parameter.
#pragma once

#include <concepts>
#include <cstdint>
#include <iterator>
#include <sampan/core/error.hpp>
#include <sampan/kernels/lane.hpp>
#include <string_view>

namespace sampan::optim {

/// When a policy runs. Stages run in this order wherever they stand in the list; within one, the list decides.
enum class Stage : std::uint8_t {
  transform,  ///< changes the gradient
  rule,       ///< moves the parameter; a list has exactly one, and it has the member `lr`
  averager    ///< follows the moved parameter
};

/// What a policy knows of the update that is being made.
struct Step {
  double lr;
  std::int64_t count;  ///< of this parameter's updates, from 1
};

/// A policy declares
///   static constexpr Stage stage;
///   static constexpr std::string_view name;
///   static constexpr std::array state{"velocity"};    optional: arrays like the parameter, which start at zero
///   template <class L>
///   SAMPAN_HD void update(const Step& step, L& value, L& gradient, L& velocity) const;
/// where L is one value or a register of them, and mixes with plain numbers. If it has `SAMPAN_HD auto prepare(const
/// Step&) const`, that runs once for each parameter, and `update` gets its result in place of the step. If it has
/// `validate()`, the optimizer's constructor calls it.
template <class P>
concept Policy = std::is_trivially_copyable_v<P> && requires {
  { P::stage } -> std::convertible_to<Stage>;
  { P::name } -> std::convertible_to<std::string_view>;
};

}  // namespace sampan::optim

namespace sampan::detail {

template <class P>
inline constexpr int state_count = 0;
template <class P>
  requires requires { std::size(P::state); }
inline constexpr int state_count<P> = static_cast<int>(std::size(P::state));

/// Refuses a setting outside [0, limit), NaN included.
inline void check_setting(std::string_view policy, const char* setting, double value, double limit = highest<double>) {
  if (value >= 0 && value < limit) return;
  fail<ValueError>(policy, ": ", setting, " must be at least 0 and ",
                   limit == highest<double> ? "finite" : text("below ", limit), ", but it is ", value);
}

}  // namespace sampan::detail
