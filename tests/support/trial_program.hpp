#pragma once

#include <sampan/engine/problems/update.hpp>

namespace sampan::test {

/// Like Adam, it depends on the count of updates and moves absent rows; like Lamb, it needs sums; and like an averager,
/// it follows. A target's settings can exclude the moving of absent rows (1) and the following (2).
struct TrialProgram {
  static constexpr int states = 2;
  static constexpr bool has_followers = true;

  struct Prepared {
    bool moves_absent_rows;
    bool follows;
    double gradient_factor;
    double rate;
  };

  static bool visits_absent_rows(const detail::ParameterSettings& settings) { return settings.excluded != 3; }

  SAMPAN_HD static Prepared prepare(const detail::StepTables& tables, const detail::UpdateTarget& target,
                                    Index position, bool commit) {
    const double count = target.scalars[0] + 1;
    if (commit) target.scalars[0] = count;
    const double share = (1 + tables.sums_of(0, position)[1]) / (1 + tables.totals_of(0)[1]);
    return {(target.settings.excluded & 1U) == 0, (target.settings.excluded & 2U) == 0, tables.gradient_factor(),
            tables.lr() * (1 + share) / count};
  }

  template <bool Moves, class L, class State>
  SAMPAN_HD static void apply(const Prepared& prepared, L& value, const L& gradient, const State& state) {
    if constexpr (Moves) {
      const L velocity = state.load(0) * 0.75 + gradient * prepared.gradient_factor;
      state.store(0, velocity);
      value -= velocity * prepared.rate;
    }
    if (prepared.follows) state.store(1, (state.load(1) + value) * 0.5);
  }

  template <int Pass, class L, class State>
  SAMPAN_HD static void measure(const Prepared& /*prepared*/, const L& value, const L& gradient, const State& state,
                                L* terms) {
    terms[0] = abs(gradient);
    terms[1] = value * value + abs(state.load(1));
    terms[3] = 1;  // counts the elements, so a lane past the end would show
  }
};

}  // namespace sampan::test
