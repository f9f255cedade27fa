// Joins policies, in the order in which they run, into the Program of engine/problems/update.hpp.
#pragma once

#include <cstdint>
#include <sampan/engine/problems/update.hpp>
#include <sampan/optim/policy_traits.hpp>
#include <utility>
#include <vector>

namespace sampan::detail {

/// The update of one parameter, as it is being prepared.
struct PendingUpdate {
  const StepTables& tables;
  const UpdateTarget& target;
  Index position;
  bool commit;
  double lr;
  std::int64_t count;
};

/// Counts the update, if `commit` is set.
SAMPAN_HD PendingUpdate begin_update(const StepTables& tables, const UpdateTarget& target, Index position,
                                     bool commit) {
  const double count = target.scalars[0] + 1;
  if (commit && !target.is_idle) target.scalars[0] = count;
  return {tables, target, position, commit, tables.lr() * target.settings.lr_factor, static_cast<std::int64_t>(count)};
}

// A recursive struct, because device code cannot use std::tuple. State arrays, scalars, passes and mask bits are
// numbered from its end: so the averagers' state comes first, and a buffer need have no more than that.
template <class... Policies>
struct Chain {
  static constexpr int states = 0;
  static constexpr int scalars = 1;  // the count of updates
  static constexpr int passes = 0;
  struct Prepared {
    SAMPAN_HD static bool follows() { return false; }
  };

  SAMPAN_HD static bool lazy() { return false; }
  SAMPAN_HD static bool moves_without_gradient(const ParameterSettings& /*settings*/) { return false; }
  SAMPAN_HD static Prepared prepare(const PendingUpdate& /*pending*/) { return {}; }
  template <bool Moves, class L, class State>
  SAMPAN_HD static void apply(const Prepared& /*prepared*/, L& /*value*/, L& /*gradient*/, const State& /*state*/) {}
  static void describe(std::vector<PolicyInfo>& /*infos*/) {}
};

template <class First, class... Rest>
struct Chain<First, Rest...> {
  using Tail = Chain<Rest...>;
  using StateSlots = std::make_integer_sequence<int, state_count<First>>;
  using ScalarSlots = std::make_integer_sequence<int, scalar_count<First>>;
  using Constants = decltype(prepare_policy(std::declval<First>(), optim::Step{}, nullptr, ScalarSlots{}));

  static_assert(sum_count<First> < sums_per_pass, "a policy can have at most three sums");
  static_assert(!StartsAtValue<First> || state_count<First> != 0, "this policy needs a `state` array for its copy");

  static constexpr int states = state_count<First> + Tail::states;
  static constexpr int scalars = scalar_count<First> + Tail::scalars;
  static constexpr int passes = (sum_count<First> != 0 ? 1 : 0) + Tail::passes;
  static constexpr std::uint32_t bit = 1U << sizeof...(Rest);
  static constexpr bool is_rule = First::stage == optim::Stage::rule;
  static constexpr bool is_follower = First::stage > optim::Stage::rule;
  static constexpr bool is_averager = First::stage == optim::Stage::averager;

  struct Prepared {
    First policy;
    Constants constants;
    bool active;
    int first_state;
    typename Tail::Prepared rest;

    SAMPAN_HD bool follows() const { return (is_follower && active) || rest.follows(); }
  };

  explicit Chain(const First& policy, const Rest&... others) : first(policy), rest{others...} {}

  SAMPAN_HD static bool applies(const ParameterSettings& settings) {
    return (settings.excluded & bit) == 0 && (!settings.is_buffer || is_averager);
  }
  SAMPAN_HD bool lazy() const { return is_rule ? is_lazy(first) : rest.lazy(); }
  SAMPAN_HD static bool moves_without_gradient(const ParameterSettings& settings) {
    return (!is_follower && !RestsWithoutGradient<First> && applies(settings)) ||
           Tail::moves_without_gradient(settings);
  }

  SAMPAN_HD Prepared prepare(const PendingUpdate& pending) const {
    const ParameterSettings& settings = pending.target.settings;
    First policy = first;
    optim::Step step{pending.lr, pending.count};
    if constexpr (HasWeightDecay<First>) {
      const bool is_replaced = (settings.decay_replaced & bit) != 0;
      if (is_replaced) policy.weight_decay = settings.weight_decay;
      step.exempt_from_decay = is_replaced && settings.weight_decay == 0;
    }
    if constexpr (sum_count<First> != 0) {
      step.sums = pending.tables.sums_of(Tail::passes, pending.position) + 1;
      step.totals = pending.tables.totals_of(Tail::passes) + 1;
    }
    double* const stored = pending.target.scalars + Tail::scalars;
    double copies[scalar_count<First> + 1] = {};
    for (int i = 0; i != scalar_count<First>; ++i) copies[i] = stored[i];
    const bool is_first = pending.count == 1;
    const bool applied = applies(settings) && !(is_first && pending.target.is_idle);
    if constexpr (is_averager) {
      // Until its first update the parameter stood still, so only the scalars have earlier steps to catch up on.
      const auto earlier = static_cast<std::int64_t>(pending.tables.control->updates);
      if (scalar_count<First> != 0 && is_first && applied && pending.commit) {
        for (step.count = 1; step.count <= earlier; ++step.count) prepare_policy(policy, step, stored, ScalarSlots{});
      }
      step.count = earlier + 1;
    }
    const Constants constants =
        prepare_policy(policy, step, pending.commit && applied ? stored : copies, ScalarSlots{});
    return {policy, constants, applied && !is_idle(policy, constants),
            state_position(Tail::states, pending.target.absent_states), rest.prepare(pending)};
  }

  template <bool Moves, class L, class State>
  SAMPAN_HD static void apply(const Prepared& prepared, L& value, L& gradient, const State& state) {
    if constexpr (Moves || is_follower) run<true>(prepared, value, gradient, state, StateSlots{});
    Tail::template apply<Moves>(prepared.rest, value, gradient, state);
  }

  /// Runs the policies before the one that has this pass without storing anything, and then takes its terms.
  template <int Pass, class L, class State>
  SAMPAN_HD static void measure(const Prepared& prepared, L& value, L& gradient, const State& state, L* terms) {
    if constexpr (Tail::passes > Pass) {
      run<false>(prepared, value, gradient, state, StateSlots{});
      Tail::template measure<Pass>(prepared.rest, value, gradient, state, terms);
    } else if (prepared.active) {
      take_terms(prepared, value, gradient, state, terms, StateSlots{});
    }
  }

  void describe(std::vector<PolicyInfo>& infos) const {
    infos.push_back(describe_policy(first, bit, Tail::states, Tail::scalars));
    rest.describe(infos);
  }

  First first;
  Tail rest;

 private:
  template <bool Stores, class L, class State, int... Slot>
  SAMPAN_HD static void run(const Prepared& prepared, L& value, L& gradient, [[maybe_unused]] const State& state,
                            std::integer_sequence<int, Slot...> /*slots*/) {
    // No branch around the rule, which would keep its many constants from being hoisted out of the loop.
    if (!is_rule && !prepared.active) return;
    [[maybe_unused]] const int used = states_in_use(prepared.policy);
    [[maybe_unused]] L own[] = {(Slot < used ? state.load(prepared.first_state + Slot) : L(0))..., L(0)};
    update_by_policy(prepared.policy, prepared.constants, value, gradient, own[Slot]...);
    if constexpr (Stores) ((Slot < used ? state.store(prepared.first_state + Slot, own[Slot]) : void()), ...);
  }

  template <class L, class State, int... Slot>
  SAMPAN_HD static void take_terms(const Prepared& prepared, L& value, L& gradient, [[maybe_unused]] const State& state,
                                   L* terms, std::integer_sequence<int, Slot...> /*slots*/) {
    [[maybe_unused]] L own[] = {state.load(prepared.first_state + Slot)..., L(0)};
    measure_by_policy(prepared.policy, prepared.constants, terms, value, gradient, own[Slot]...);
  }
};

template <class... Policies>
struct Program {
  using All = Chain<Policies...>;
  static_assert(sizeof...(Policies) <= 32, "an optimizer can have at most 32 policies");
  static_assert(All::states < 64, "an optimizer can have at most 63 state arrays");

  static constexpr int states = All::states;
  static constexpr std::uint32_t follower_bits = (1U << ((Policies::stage > optim::Stage::rule ? 1 : 0) + ... + 0)) - 1;
  static constexpr bool has_followers = follower_bits != 0;

  struct Prepared {
    bool moves_absent_rows;
    bool follows;
    double gradient_factor;
    typename All::Prepared policies;
  };

  SAMPAN_HD bool moves_absent_rows(const ParameterSettings& settings) const {
    return !chain.lazy() && All::moves_without_gradient(settings);
  }
  bool visits_absent_rows(const ParameterSettings& settings) const {
    return (follower_bits & ~settings.excluded) != 0 || moves_absent_rows(settings);
  }

  SAMPAN_HD Prepared prepare(const StepTables& tables, const UpdateTarget& target, Index position, bool commit) const {
    const typename All::Prepared policies = chain.prepare(begin_update(tables, target, position, commit));
    return {moves_absent_rows(target.settings), policies.follows(), tables.gradient_factor(), policies};
  }

  template <bool Moves, class L, class State>
  SAMPAN_HD static void apply(const Prepared& prepared, L& value, L gradient, const State& state) {
    gradient *= prepared.gradient_factor;
    All::template apply<Moves>(prepared.policies, value, gradient, state);
  }

  template <int Pass, class L, class State>
  SAMPAN_HD static void measure(const Prepared& prepared, L value, L gradient, const State& state, L* terms) {
    gradient *= prepared.gradient_factor;
    terms[0] = finiteness_term(gradient);
    All::template measure<Pass>(prepared.policies, value, gradient, state, terms + 1);
  }

  All chain;
};

}  // namespace sampan::detail
