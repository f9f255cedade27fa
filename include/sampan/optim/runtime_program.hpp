// Any list of built-in policies as one Program, which walks the list at run time. So a GPU's prebuilt kernels serve
// every list. An update is bound by memory, and this one too reads and writes each array once.
#pragma once

#include <cstdint>
#include <sampan/optim/adagrad.hpp>
#include <sampan/optim/adam.hpp>
#include <sampan/optim/averagers.hpp>
#include <sampan/optim/clip.hpp>
#include <sampan/optim/decay.hpp>
#include <sampan/optim/ftrl.hpp>
#include <sampan/optim/layerwise.hpp>
#include <sampan/optim/program.hpp>
#include <sampan/optim/sgd.hpp>
#include <type_traits>

namespace sampan::detail {

/// Where a policy's own things are in the Program that it came from: see Chain.
struct PolicyPlace {
  int kind;  ///< the policy's position among the known ones
  int mask_bit;
  int first_state;
  int first_scalar;
  int pass;  ///< if it has sums; in any case, how many policies after it have
};

/// A parameter's state arrays. Unless it `Stores`, they are left as they are.
template <class State, bool Stores>
struct StateView {
  const State& all;

  SAMPAN_HD auto load(int slot) const { return all.load(slot); }
  template <class L>
  SAMPAN_HD void store([[maybe_unused]] int slot, [[maybe_unused]] const L& lanes) const {
    if constexpr (Stores) all.store(slot, lanes);
  }
};

/// One of the known policies. It runs as a Chain of one, on its own part of the parameter's state.
template <class Policy>
struct KnownPolicy {
  using Alone = Chain<Policy>;
  struct Prepared {
    typename Alone::Prepared alone;
  };

  SAMPAN_HD static ParameterSettings own_settings(ParameterSettings settings, const PolicyPlace& place) {
    settings.decay_replaced >>= place.mask_bit;
    settings.excluded >>= place.mask_bit;
    return settings;
  }

  SAMPAN_HD bool moves_without_gradient(const ParameterSettings& settings, const PolicyPlace& place) const {
    return Alone::moves_without_gradient(own_settings(settings, place));
  }

  /// Returns whether the policy follows the parameter in this update.
  SAMPAN_HD bool prepare(Prepared& prepared, const PendingUpdate& pending, const PolicyPlace& place) const {
    StepTables tables = pending.tables;
    if constexpr (sum_count<Policy> != 0) tables.sums = tables.sums_of(place.pass, 0);
    UpdateTarget target = pending.target;
    target.settings = own_settings(target.settings, place);
    target.scalars += place.first_scalar - Chain<>::scalars;
    prepared.alone = alone.prepare({tables, target, pending.position, pending.commit, pending.lr, pending.count});
    prepared.alone.first_state = state_position(place.first_state, target.absent_states);
    return prepared.alone.follows();
  }

  template <bool Moves, bool Stores, class L, class State>
  SAMPAN_HD static void apply(const Prepared& prepared, L& value, L& gradient, const State& state) {
    Alone::template apply<Moves>(prepared.alone, value, gradient, StateView<State, Stores>{state});
  }

  template <class L, class State>
  SAMPAN_HD static void take_terms([[maybe_unused]] const Prepared& prepared, [[maybe_unused]] L& value,
                                   [[maybe_unused]] L& gradient, [[maybe_unused]] const State& state,
                                   [[maybe_unused]] L* terms) {
    if constexpr (sum_count<Policy> != 0) {
      Alone::template measure<0>(prepared.alone, value, gradient, StateView<State, false>{state}, terms);
    }
  }

  Alone alone{Policy{}};
};

/// A list names no policy twice, so this holds one of each `Known`, and `order` says which of them run.
template <class... Known>
class RuntimeProgramOf : KnownPolicy<Known>... {
  struct Order {
    int length;
    PolicyPlace places[sizeof...(Known)];  // NOLINT(modernize-avoid-c-arrays): device code cannot index a std::array
  };

  template <class Policy>
  static constexpr int kind_of = static_cast<int>(position_among<Policy, Known...>());

 public:
  template <class Policy>
  static constexpr bool knows = OneOf<Policy, Known...>;

  // These say only what some list may have.
  static constexpr int states = 1;
  static constexpr bool has_followers = true;

  struct Prepared : KnownPolicy<Known>::Prepared... {
    bool moves_absent_rows;
    bool follows;
    double gradient_factor;
    Order order;
  };

  template <class... Policies>
  explicit RuntimeProgramOf(const Program<Policies...>& program)
      : lazy_(program.chain.lazy()), follower_bits_(Program<Policies...>::follower_bits) {
    append(program.chain);
  }

  SAMPAN_HD bool moves_absent_rows(const ParameterSettings& settings) const {
    bool moves = false;
    for (int i = 0; i < order_.length; ++i) {
      const PolicyPlace& place = order_.places[i];
      moves = moves ||
              ((place.kind == kind_of<Known> && KnownPolicy<Known>::moves_without_gradient(settings, place)) || ...);
    }
    return moves && !lazy_;
  }
  bool visits_absent_rows(const ParameterSettings& settings) const {
    return (follower_bits_ & ~settings.excluded) != 0 || moves_absent_rows(settings);
  }

  /// In place: as a value, the constants of all known policies would not fit in a GPU's registers.
  SAMPAN_HD void prepare(Prepared& prepared, const StepTables& tables, const UpdateTarget& target, Index position,
                         bool commit) const {
    const PendingUpdate pending = begin_update(tables, target, position, commit);
    prepared.follows = false;
    prepared.moves_absent_rows = moves_absent_rows(target.settings);
    prepared.gradient_factor = tables.gradient_factor();
    prepared.order.length = order_.length;
    for (int i = 0; i < order_.length; ++i) {
      const PolicyPlace& place = order_.places[i];
      prepared.order.places[i] = place;
      if (((place.kind == kind_of<Known> && KnownPolicy<Known>::prepare(prepared, pending, place)) || ...)) {
        prepared.follows = true;
      }
    }
  }

  template <bool Moves, class L, class State>
  SAMPAN_HD static void apply(const Prepared& prepared, L& value, L gradient, const State& state) {
    gradient *= prepared.gradient_factor;
    for (int i = 0; i < prepared.order.length; ++i) {
      run<Moves, true>(prepared, prepared.order.places[i], value, gradient, state);
    }
  }

  /// Runs the policies before the one that has this pass without storing anything, and then takes its terms.
  template <int Pass, class L, class State>
  SAMPAN_HD static void measure(const Prepared& prepared, L value, L gradient, const State& state, L* terms) {
    gradient *= prepared.gradient_factor;
    terms[0] = finiteness_term(gradient);
    int i = 0;
    for (; prepared.order.places[i].pass > Pass; ++i) {
      run<true, false>(prepared, prepared.order.places[i], value, gradient, state);
    }
    const PolicyPlace& place = prepared.order.places[i];
    ((place.kind == kind_of<Known> ? KnownPolicy<Known>::take_terms(prepared, value, gradient, state, terms + 1)
                                   : void()),
     ...);
  }

 private:
  template <bool Moves, bool Stores, class L, class State>
  SAMPAN_HD static void run(const Prepared& prepared, const PolicyPlace place, L& value, L& gradient,
                            const State& state) {
    ((place.kind == kind_of<Known> ? KnownPolicy<Known>::template apply<Moves, Stores>(prepared, value, gradient, state)
                                   : void()),
     ...);
  }

  template <class First, class... Rest>
  void append(const Chain<First, Rest...>& chain) {
    using Tail = Chain<Rest...>;
    KnownPolicy<First>::alone.first = chain.first;
    order_.places[order_.length++] = {kind_of<First>, sizeof...(Rest), Tail::states, Tail::scalars, Tail::passes};
    if constexpr (sizeof...(Rest) > 0) append(chain.rest);
  }

  Order order_{};
  bool lazy_;
  std::uint32_t follower_bits_;
};

/// Over all the built-in policies that work on elements.
using RuntimeProgram =
    RuntimeProgramOf<optim::ClipByValue, optim::ClipByNorm, optim::ClipByGlobalNorm, optim::L1Decay, optim::L2Decay,
                     optim::Sgd, optim::Momentum, optim::Adam, optim::AdamW, optim::Adamax, optim::Adagrad,
                     optim::DecayedAdagrad, optim::RmsProp, optim::Ftrl, optim::Lamb, optim::LarsMomentum,
                     optim::Lookahead, optim::Ema, optim::ModelAverage>;

}  // namespace sampan::detail
