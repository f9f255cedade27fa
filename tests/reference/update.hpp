// The optimizer's passes, one element at a time, with sparse gradients spread out first.
#pragma once

#include <array>
#include <optional>
#include <sampan/engine/lane.hpp>
#include <sampan/engine/problems/indexing.hpp>
#include <sampan/engine/problems/update.hpp>
#include <vector>
#include "reference/device.hpp"

namespace sampan::detail {
namespace reference {

/// Nothing for the elements of absent rows.
template <class T>
std::vector<std::optional<double>> spread_gradient(const UpdateTarget& target) {
  const auto* const gradient = static_cast<const T*>(target.gradient);
  if (target.row_width == 0) return {gradient, gradient + target.size};
  std::vector<std::optional<double>> spread(static_cast<std::size_t>(target.size));
  for (Index at = 0; at < target.row_count && target.rows[at] != no_row; ++at) {
    for (Index i = 0; i < target.row_width; ++i) {
      spread[target.rows[at] * target.row_width + i] = gradient[at * target.row_width + i];
    }
  }
  return spread;
}

/// Calls `body(value, gradient, state)` for each element, in double, and stores what it leaves.
template <class T, int States, class Body>
void for_each_element(const UpdateTarget& target, const Body& body) {
  auto* const values = static_cast<T*>(target.value);
  auto* const states = static_cast<T*>(target.state);
  const std::vector<std::optional<double>> gradients = spread_gradient<T>(target);
  for (Index at = 0; at < target.size; ++at) {
    Lane<double> value = values[at];
    std::array<double, States> state{};
    for (int i = 0; i < States; ++i) state[i] = states[i * target.state_stride + at];
    body(value, gradients[at], StateLanes<Lane<double>>{state.data(), 1});
    for (int i = 0; i < States; ++i) states[i * target.state_stride + at] = static_cast<T>(state[i]);
    values[at] = static_cast<T>(value.value);
  }
}

}  // namespace reference

template <class T, class Program, int Pass>
void launch(Reference /*device*/, const Measure<T, Program, Pass>& measure) {
  using L = Lane<double>;
  for (Index position = 0; position < measure.tables.target_count; ++position) {
    const UpdateTarget& target = measure.targets[position];
    const auto prepared = measure.program.prepare(measure.tables, target, position, false);
    reference::for_each_element<T, Program::states>(target, [&](L& value, auto gradient, const auto& state) {
      if (!gradient && !prepared.moves_absent_rows) return;
      std::array<L, sums_per_pass> terms{};
      Program::template measure<Pass>(prepared, value, L(gradient.value_or(0)), state, terms.data());
      for (int i = 0; i < sums_per_pass; ++i) measure.tables.sums_of(Pass, position)[i] += terms[i].value;
    });
  }
  for (Index i = 0; i < measure.tables.target_count * sums_per_pass; ++i) {
    measure.tables.totals_of(Pass)[i % sums_per_pass] += measure.tables.sums_of(Pass, 0)[i];
  }
}

template <class T, class Program>
void launch(Reference /*device*/, const Update<T, Program>& update) {
  using L = Lane<double>;
  for (Index position = 0; position < update.tables.target_count && !update.tables.skips(); ++position) {
    const UpdateTarget& target = update.targets[position];
    const auto prepared = update.program.prepare(update.tables, target, position, true);
    reference::for_each_element<T, Program::states>(target, [&](L& value, auto gradient, const auto& state) {
      if (gradient || prepared.moves_absent_rows) {
        Program::template apply<true>(prepared, value, L(gradient.value_or(0)), state);
      } else if (prepared.follows) {
        Program::template apply<false>(prepared, value, L(0), state);
      }
    });
  }
  update.tables.finish(update.scaling);
}

}  // namespace sampan::detail
