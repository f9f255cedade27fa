// Reads the optional declarations of a policy, and calls its members.
#pragma once

#include <iterator>
#include <optional>
#include <sampan/optim/policy.hpp>
#include <string_view>
#include <utility>
#include <vector>

namespace sampan::detail {

template <class P>
inline constexpr int state_count = 0;
template <class P>
  requires requires { std::size(P::state); }
inline constexpr int state_count<P> = static_cast<int>(std::size(P::state));

template <class P>
inline constexpr int scalar_count = 0;
template <class P>
  requires requires { std::size(P::scalars); }
inline constexpr int scalar_count<P> = static_cast<int>(std::size(P::scalars));

template <class P>
inline constexpr int sum_count = 0;
template <class P>
  requires requires { int{P::sums}; }
inline constexpr int sum_count<P> = P::sums;

template <class P>
concept HasWeightDecay = requires(P policy) { policy.weight_decay = 0.0; };
template <class P>
concept RestsWithoutGradient = P::rests_without_gradient;
template <class P>
concept SquaresGradient = P::squares_gradient;
template <class P>
concept StartsAtValue = P::stage == optim::Stage::averager || P::starts_at_value;

/// How many of a policy's arrays start as the parameter.
template <class P>
inline constexpr int copy_count = StartsAtValue<P> ? 1 : 0;
template <class P>
  requires(P::stage == optim::Stage::averager && P::starts_at_value)
inline constexpr int copy_count<P> = state_count<P>;

template <class P>
SAMPAN_HD bool is_lazy([[maybe_unused]] const P& policy) {
  if constexpr (requires { bool{policy.lazy}; }) {
    return policy.lazy;
  } else {
    return false;
  }
}

// In a system header, nvcc lets a SAMPAN_HD function call host-only code without a word, and drops the kernel's body.
// From a device-only function that is always an error, so a policy is called only from one.
#if defined(__CUDA_ARCH__)
#define SAMPAN_CALLS_POLICY __device__ __forceinline__
#else
#define SAMPAN_CALLS_POLICY SAMPAN_HD
#endif

// Concepts, because nvcc misjudges a requires-expression that expands a function's parameter pack.
template <class P, class... Arguments>
concept UpdatesWith = requires(const P& policy, Arguments... arguments) { policy.update(arguments...); };
template <class P, class... Arguments>
concept PreparesWith = requires(const P& policy, Arguments... arguments) { policy.prepare(arguments...); };

template <int Slot>
using ScalarArgument = double&;

template <class P, class Constants, class... Lanes>
SAMPAN_CALLS_POLICY void update_by_policy(const P& policy, const Constants& constants, Lanes&... lanes) {
  static_assert(
      UpdatesWith<P, const Constants&, Lanes&...>,
      "a policy needs a const member template update(step, L& value, L& gradient, L& ...) with one more argument for "
      "each name in its `state`");
  policy.update(constants, lanes...);
}

template <class P, class Constants, class L, class... Lanes>
SAMPAN_CALLS_POLICY void measure_by_policy(const P& policy, const Constants& constants, L* terms, Lanes&... lanes) {
  policy.measure(constants, lanes..., terms);
}

template <class P, int... Slot>
SAMPAN_CALLS_POLICY auto prepare_policy([[maybe_unused]] const P& policy, const optim::Step& step,
                                        [[maybe_unused]] double* scalars,
                                        std::integer_sequence<int, Slot...> /*slots*/) {
  if constexpr (PreparesWith<P, const optim::Step&, ScalarArgument<Slot>...>) {
    return policy.prepare(step, scalars[Slot]...);
  } else {
    static_assert(sizeof...(Slot) == 0,
                  "a policy with `scalars` needs a const member prepare(step, double& ...) with one more argument for "
                  "each name in them");
    return step;
  }
}

template <class P, class Constants>
SAMPAN_CALLS_POLICY bool is_idle([[maybe_unused]] const P& policy, [[maybe_unused]] const Constants& constants) {
  if constexpr (requires { policy.idle(constants); }) {
    static_assert(P::stage != optim::Stage::rule, "a rule cannot be idle");
    return policy.idle(constants);
  } else {
    return false;
  }
}

#undef SAMPAN_CALLS_POLICY

template <class P>
SAMPAN_HD int states_in_use([[maybe_unused]] const P& policy) {
  if constexpr (requires { policy.states_in_use(); }) {
    return policy.states_in_use();
  } else {
    return state_count<P>;
  }
}

/// A policy of a Program, for code that does not know its type.
struct PolicyInfo {
  std::string_view name;
  optim::Stage stage;
  std::uint32_t bit;  ///< in ParameterSettings
  int first_state;
  int first_scalar;
  int copies;                             ///< see copy_count
  std::vector<std::string_view> state{};  ///< those in use
  std::vector<std::string_view> scalars{};
  std::optional<double> weight_decay{};
};

template <class P>
PolicyInfo describe_policy(const P& policy, std::uint32_t bit, int first_state, int first_scalar) {
  PolicyInfo info{P::name, P::stage, bit, first_state, first_scalar, copy_count<P>};
  if constexpr (state_count<P> != 0) info.state.assign(P::state.begin(), P::state.begin() + states_in_use(policy));
  if constexpr (scalar_count<P> != 0) info.scalars.assign(P::scalars.begin(), P::scalars.end());
  if constexpr (HasWeightDecay<P>) info.weight_decay = policy.weight_decay;
  return info;
}

}  // namespace sampan::detail
