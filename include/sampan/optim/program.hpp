// Joins a list of policies into the one function that the update kernel runs on each element.
#pragma once

#include <cstdint>
#include <sampan/optim/policy.hpp>
#include <utility>

namespace sampan::detail {

// A recursive struct, because device code cannot use std::tuple.
template <class... Policies>
struct Program {
  static constexpr int states = 0;
  struct Prepared {};

  SAMPAN_HD Prepared prepare(double /*lr*/, std::int64_t /*count*/) const { return {}; }
  template <optim::Stage, class L>
  SAMPAN_HD void apply_stage(const Prepared& /*prepared*/, L& /*value*/, L& /*gradient*/, L* /*state*/) const {}
};

// In a system header, nvcc lets a SAMPAN_HD function call host-only code without a word, and drops the kernel's body.
// From a device-only function that is always an error, so a policy is called only from one.
#if defined(__CUDA_ARCH__)
#define SAMPAN_CALLS_POLICY __device__ __forceinline__
#else
#define SAMPAN_CALLS_POLICY SAMPAN_HD
#endif

template <class P, class Prepared, class... Lanes>
SAMPAN_CALLS_POLICY void update_by_policy(const P& policy, const Prepared& prepared, Lanes&... lanes) {
  policy.update(prepared, lanes...);
}

template <class P>
SAMPAN_CALLS_POLICY auto prepare_policy(const P& policy, const optim::Step& step) {
  if constexpr (requires { policy.prepare(step); }) {
    return policy.prepare(step);
  } else {
    return step;
  }
}

#undef SAMPAN_CALLS_POLICY

template <class First, class... Rest>
struct Program<First, Rest...> {
  static constexpr int own_states = state_count<First>;
  static constexpr int states = own_states + Program<Rest...>::states;

  struct Prepared {
    decltype(prepare_policy(std::declval<First>(), optim::Step{})) first;
    typename Program<Rest...>::Prepared rest;
  };

  explicit Program(const First& policy, const Rest&... others) : first(policy), rest{others...} {}

  SAMPAN_HD Prepared prepare(double lr, std::int64_t count) const {
    return {prepare_policy(first, optim::Step{lr, count}), rest.prepare(lr, count)};
  }

  template <class L>
  SAMPAN_HD void apply(const Prepared& prepared, L& value, L& gradient, L* state) const {
    apply_stage<optim::Stage::transform>(prepared, value, gradient, state);
    apply_stage<optim::Stage::rule>(prepared, value, gradient, state);
    apply_stage<optim::Stage::averager>(prepared, value, gradient, state);
  }

  template <optim::Stage Now, class L>
  SAMPAN_HD void apply_stage(const Prepared& prepared, L& value, L& gradient, L* state) const {
    if constexpr (First::stage == Now)
      apply_first(prepared, value, gradient, state, std::make_integer_sequence<int, own_states>{});
    rest.template apply_stage<Now>(prepared.rest, value, gradient, state + own_states);
  }

  template <class L, int... Slot>
  SAMPAN_HD void apply_first(const Prepared& prepared, L& value, L& gradient, [[maybe_unused]] L* state,
                             std::integer_sequence<int, Slot...> /*slots*/) const {
    static_assert(
        requires { first.update(prepared.first, value, gradient, state[Slot]...); },
        "a policy needs a const member template update(step, L& value, L& gradient, L& ...) with one more argument for "
        "each name in its `state`");
    update_by_policy(first, prepared.first, value, gradient, state[Slot]...);
  }

  First first;
  Program<Rest...> rest;
};

}  // namespace sampan::detail
