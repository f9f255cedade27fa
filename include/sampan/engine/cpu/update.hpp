// The optimizer's passes on the CPU: each is one job for all parameters, and meets each array once.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <sampan/core/array.hpp>
#include <sampan/engine/cpu/dispatch.hpp>
#include <sampan/engine/cpu/flush_subnormals.hpp>
#include <sampan/engine/cpu/parallel.hpp>
#include <sampan/engine/prebuilt.hpp>
#include <sampan/engine/problems/update.hpp>
#include <span>
#include <utility>

namespace sampan::detail {
namespace cpu {

template <class L>
SAMPAN_INLINE StateLanes<L> state_lanes(const Whole<L>& run, typename L::Value* states, Index stride) {
  return {states + run.start, stride};
}

template <class L>
SAMPAN_INLINE StateLanes<L, false> state_lanes(const Partial<L>& run, typename L::Value* states, Index stride) {
  return {states + run.start, stride, run.count};
}

/// Neighbouring elements of a parameter.
template <class T>
struct Stretch {
  Range range;
  const T* gradient;  ///< that of the first element; null stands for zeros
  Index ahead;        ///< the elements this much further on come soon, and the hardware cannot foresee them
};

template <class T, class Program, bool Moves>
SAMPAN_NOINLINE void update_stretches(const typename Program::Prepared& shared_prepared, const UpdateTarget& target,
                                      std::span<const Stretch<T>> stretches) {
  with_lanes<T>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    // Local copies, which the stores cannot alias, let the compiler hoist every constant out of the loops.
    const typename Program::Prepared prepared = shared_prepared;
    T* const all_values = static_cast<T*>(target.value);
    T* const all_states = Program::states > 0 && target.state != nullptr ? static_cast<T*>(target.state) : all_values;
    const Index stride = target.state_stride;
    const int held = state_position(Program::states, target.absent_states);
    // Other threads may be reading a frozen parameter.
    const bool stores = Moves || !target.settings.is_buffer;

    for (const Stretch<T>& stretch : stretches) {
      T* const values = all_values + stretch.range.begin;
      T* const states = all_states + stretch.range.begin;
      const T* const gradients = stretch.gradient;
      const Index ahead = stretch.ahead;
      for_each_run<L>(stretch.range.size(), [&](auto run) SAMPAN_INLINE_LAMBDA {
        if (ahead != 0) {
          __builtin_prefetch(values + ahead + run.start, 1);
          SAMPAN_UNROLL
          for (int slot = 0; slot < Program::states; ++slot) {
            if (slot < held) __builtin_prefetch(states + slot * stride + ahead + run.start, 1);
          }
        }
        L value = run.load(values);
        const L slope = Moves && gradients != nullptr ? run.load(gradients) : L(0);
        Program::template apply<Moves>(prepared, value, slope, state_lanes(run, states, stride));
        if (stores) run.store(values, value);
      });
    }
  });
}

/// Adds the terms of the elements in `range` to `all`.
template <class T, class Program, int Pass>
SAMPAN_NOINLINE void measure_range(const typename Program::Prepared& shared_prepared, const UpdateTarget& target,
                                   Range range, const T* gradients, double* all) {
  double sums[sums_per_pass] = {};
  static constexpr std::array<T, 16> ones{1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
  with_lanes<T>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    const typename Program::Prepared prepared = shared_prepared;
    T* const values = static_cast<T*>(target.value) + range.begin;
    T* const states =
        Program::states > 0 && target.state != nullptr ? static_cast<T*>(target.state) + range.begin : values;
    const Index stride = target.state_stride;
    // Short enough for sums in float to lose nothing that matters.
    constexpr Index block = 2048;
    for (Index first = 0; first < range.size(); first += block) {
      L totals[sums_per_pass] = {0, 0, 0, 0};
      for_each_run<L>(std::min(block, range.size() - first), [&]<class Run>(Run run) SAMPAN_INLINE_LAMBDA {
        L terms[sums_per_pass] = {0, 0, 0, 0};
        const L slope = gradients != nullptr ? run.load(gradients + first) : L(0);
        Program::template measure<Pass>(prepared, run.load(values + first), slope,
                                        state_lanes(run, states + first, stride), terms);
        SAMPAN_UNROLL
        for (int i = 0; i < sums_per_pass; ++i) {
          if constexpr (std::same_as<Run, Partial<L>>) {
            terms[i] = where(L::load(ones.data(), run.count) > 0, terms[i], L(0));
          }
          totals[i] += terms[i];
        }
      });
      SAMPAN_UNROLL
      for (int i = 0; i < sums_per_pass; ++i) sums[i] += totals[i].total();
    }
  });
  if constexpr (std::same_as<T, float>) {
    if (needs_wider_terms(sums)) {
      for (Index i = 0; i < range.size(); ++i) {
        add_wide_terms<Program, Pass>(shared_prepared, target, range.begin + i, gradients != nullptr ? gradients[i] : 0,
                                      all);
      }
      return;
    }
  }
  for (int i = 0; i < sums_per_pass; ++i) all[i] += sums[i];
}

/// Covers one part's share of a parameter with calls of `visit(stretch)`. Absent rows have no gradient.
template <class T, class Visit>
void for_each_stretch(const UpdateTarget& target, int part, int parts, const Visit& visit) {
  const auto* const gradient = static_cast<const T*>(target.gradient);
  const auto stretch = [&](Range range, const T* from, Index ahead = 0) {
    if (range.size() > 0) visit(Stretch<T>{range, from, ahead});
  };
  if (target.size == 0) return;
  if (target.row_width == 0) {
    const Range share = share_of(target.size, part, parts, 64);
    return stretch(share, gradient + share.begin);
  }

  const Index width = target.row_width;
  const Range share = share_of(target.size / width, part, parts);
  const std::int64_t* const end = target.rows + target.row_count;
  Index next = share.begin;
  for (const std::int64_t* row = std::lower_bound(target.rows, end, share.begin); row != end && *row < share.end;
       ++row) {
    stretch({next * width, *row * width}, nullptr);
    next = *row + 1;
    constexpr Index lead = 3;
    const Index soon = end - row > lead && row[lead] < share.end ? row[lead] : *row;
    stretch({*row * width, next * width}, gradient + (row - target.rows) * width, (soon - *row) * width);
  }
  stretch({next * width, share.end * width}, nullptr);
}

template <class T, class Program>
void update_share(const typename Program::Prepared& prepared, const UpdateTarget& target, int part, int parts) {
  // A table's rows are short, so the kernel is set up once for many of them.
  std::array<Stretch<T>, 64> moving;
  std::size_t count = 0;
  const auto move = [&] {
    update_stretches<T, Program, true>(prepared, target, {moving.data(), std::exchange(count, 0)});
  };
  for_each_stretch<T>(target, part, parts, [&](Stretch<T> stretch) {
    if (prepared.moves_absent_rows) stretch.ahead = 0;
    if (stretch.gradient != nullptr || prepared.moves_absent_rows) {
      if (count == moving.size()) move();
      moving[count++] = stretch;
    } else if constexpr (Program::has_followers) {
      if (prepared.follows) update_stretches<T, Program, false>(prepared, target, {&stretch, 1});
    }
  });
  if (count > 0) move();
}

/// Calls `body(part, position, prepared)` for each of `parts` and each target.
template <class Problem, class Body>
void for_each_share(const Problem& problem, int parts, bool commit, const Body& body) {
  using Prepared = typename decltype(problem.program)::Prepared;
  const auto count = static_cast<Index>(problem.targets.size());
  const SmallScratch<Prepared, 16> memory(count);
  Prepared* const prepared = memory.data();
  for (Index i = 0; i < count; ++i) {
    std::construct_at(&prepared[i], problem.program.prepare(problem.tables, problem.targets[i], i, commit));
  }
  // Every parameter is split in the same way as the rows of its gradient were, so each core meets its own data.
  parallel_parts(parts, [&](int part) {
    const FlushSubnormals flush;
    for (Index i = 0; i < count; ++i) body(part, i, prepared[i]);
  });
}

inline int part_count(std::span<const UpdateTarget> targets, int states) {
  Index total = 0;
  for (const UpdateTarget& target : targets) total += target.size;
  return part_count(total, 1 + states);
}

/// Finite exactly if all `count` values are, times `factor`.
template <class T>
SAMPAN_NOINLINE T finiteness_of(const T* values, Index count, T factor) {
  T result = 0;
  with_lanes<T>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    // Enough separate sums that none waits for the one before.
    constexpr Index ways = 8;
    L totals[ways] = {0, 0, 0, 0, 0, 0, 0, 0};
    const L times(factor);
    Index done = 0;
    for (; done + ways * L::width <= count; done += ways * L::width) {
      SAMPAN_UNROLL
      for (Index way = 0; way < ways; ++way) {
        totals[way] += finiteness_term(L::load(values + done + way * L::width) * times);
      }
    }
    L total = ((totals[0] + totals[1]) + (totals[2] + totals[3])) + ((totals[4] + totals[5]) + (totals[6] + totals[7]));
    for_each_run<L>(count - done,
                    [&](auto run) SAMPAN_INLINE_LAMBDA { total += finiteness_term(run.load(values + done) * times); });
    result = total.total();
  });
  return result;
}

/// How many elements of its gradient count.
inline Index gradient_size(const UpdateTarget& target) {
  if (target.row_width == 0 || target.size == 0) return target.size;
  const std::int64_t* const end = target.rows + target.row_count;
  return (std::lower_bound(target.rows, end, target.size / target.row_width) - target.rows) * target.row_width;
}

/// Values that must stay finite when they are multiplied by `factor`.
template <class T>
struct Checked {
  const void* values;
  Index count;
  T factor;

  bool passes(int part = 0, int parts = 1) const {
    const Range share = share_of(count, part, parts, 64);
    return share.size() == 0 ||
           is_finite(finiteness_of(static_cast<const T*>(values) + share.begin, share.size(), factor));
  }
};

/// The fewest values which pass only if the gradient does. A bag's rows are sums of far fewer values than they hold.
template <class T>
Checked<T> quickest_check(const UpdateTarget& target, T factor) {
  const Index size = gradient_size(target);
  if (target.summands == nullptr || size <= target.summand_count) return {target.gradient, size, factor};
  // Doubled, for the rounding of the sums.
  return {target.summands, target.summand_count, 2 * std::max<T>(factor, 1) * static_cast<T>(target.term_count)};
}

}  // namespace cpu

template <class T>
void launch(Cpu /*device*/, const CheckGradients<T>& check) {
  const T factor = check.tables.template check_factor<T>();
  Index total = 0;
  for (const UpdateTarget& target : check.targets) total += cpu::quickest_check(target, factor).count;
  const int parts = cpu::part_count(total, 1);
  // Split much as the update is, so each core leaves in its cache what it reads next.
  std::atomic<bool> finite{true};
  cpu::parallel_parts(parts, [&](int part) {
    const cpu::FlushSubnormals flush;
    for (const UpdateTarget& target : check.targets) {
      if (!cpu::quickest_check(target, factor).passes(part, parts)) finite.store(false, std::memory_order_relaxed);
    }
  });
  for (Index i = 0; !finite.load(std::memory_order_relaxed) && i < check.tables.target_count; ++i) {
    const UpdateTarget& target = check.targets[static_cast<std::size_t>(i)];
    const auto passes = [&](T times) {
      return cpu::Checked<T>{target.gradient, cpu::gradient_size(target), times}.passes();
    };
    if (!passes(factor)) check.tables.sums_of(0, i)[passes(1) ? 1 : 0] = check.tables.totals_of(0)[0] = highest<double>;
  }
}
SAMPAN_PREBUILT(void launch(Cpu, const CheckGradients<float>&));

template <class T>
void launch(Cpu /*device*/, const MarkNonFinite<T>& mark) {
  for (const AnyReal& value : mark.values) mark_non_finite(value, mark.weight, mark.mark);
}

template <class T, class Program, int Pass>
void launch(Cpu /*device*/, const Measure<T, Program, Pass>& measure) {
  const int parts = cpu::part_count(measure.targets, Program::states);
  const Index row = measure.tables.target_count * sums_per_pass;
  const Scratch<double> partial(parts * row);
  cpu::for_each_share(measure, parts, false, [&](int part, Index position, const auto& prepared) {
    const UpdateTarget& target = measure.targets[position];
    std::array<double, sums_per_pass> sums{};
    cpu::for_each_stretch<T>(target, part, parts, [&](const cpu::Stretch<T>& stretch) {
      if (stretch.gradient == nullptr && !prepared.moves_absent_rows) return;
      cpu::measure_range<T, Program, Pass>(prepared, target, stretch.range, stretch.gradient, sums.data());
    });
    std::copy(sums.begin(), sums.end(), &partial[part * row + position * sums_per_pass]);
  });
  for (Index i = 0; i < parts * row; ++i) {
    measure.tables.sums_of(Pass, 0)[i % row] += partial[i];
    measure.tables.totals_of(Pass)[i % sums_per_pass] += partial[i];
  }
}

template <class T, class Program>
void launch(Cpu /*device*/, const Update<T, Program>& update) {
  if (!update.tables.skips()) {
    const int parts = cpu::part_count(update.targets, Program::states);
    cpu::for_each_share(update, parts, true, [&](int part, Index position, const auto& prepared) {
      cpu::update_share<T, Program>(prepared, update.targets[position], part, parts);
    });
  }
  update.tables.finish(update.scaling);
}

}  // namespace sampan::detail
