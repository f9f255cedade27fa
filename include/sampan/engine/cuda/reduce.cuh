// Reductions on a GPU: a team for each result, after single threads have shortened a very long axis. The order
// depends only on `extent` and `inner`, so a result has the same bits in every run, and whatever the other rows are.
#pragma once

#include <optional>
#include <sampan/engine/cuda/team.cuh>
#include <sampan/engine/long_sum.hpp>
#include <sampan/engine/problems/reduce.hpp>
#include <type_traits>

namespace sampan::detail {
namespace nvidia {

/// A base for a reduction that adds.
template <class C>
struct Summing {
  using Value = C;

  SAMPAN_DEVICE static C identity() { return 0; }
  SAMPAN_DEVICE static C combine(C a, C b) { return a + b; }
};

/// A base for a reduction that takes two sums in one pass.
template <class C>
struct SummingPairs {
  struct Value {
    C first;
    C second;
  };

  SAMPAN_DEVICE static Value identity() { return {0, 0}; }
  SAMPAN_DEVICE static Value combine(Value a, Value b) { return {a.first + b.first, a.second + b.second}; }
};

/// The sum of `term(column, in[column]...)` over a row, for each thread of the team.
template <class Term, class T, class... More>
SAMPAN_DEVICE Compute<T> row_sum(const Team& team, Index columns, const Term& term, const T* in, const More*... more) {
  using C = Compute<T>;
  LongSum<Lane<C>> sum;
  Index terms = 0;
  team.for_each(
      columns, [&](Index column, auto... values) { sum.add(term(column, values...), terms++); }, in, more...);
  return team.all_reduce(sum.value().value, [](C a, C b) { return a + b; });
}

/// A longer run of values would lose precision.
inline constexpr Index most_per_thread = 32;

/// The longest axis that one launch finishes. In a strip, a column has only a warp, so a few long ones would leave most
/// of the GPU idle.
inline Index longest_for_teams(Index inner) {
  constexpr Index many_columns = 2048;
  return inner == 1 || inner >= many_columns ? most_per_thread * block_threads : 2 * most_per_thread * warp_threads;
}

/// One level of the tree: [outer, extent, inner] to [outer, parts, inner]. A thread takes every `parts`-th value, so
/// that neighbouring threads read neighbouring addresses.
template <class Reduction>
struct ReduceLevel {
  using Value = typename Reduction::Value;

  Reduction reduction;
  Index extent;
  Index parts;
  Index inner;
  const Value* from;  ///< null on the first level
  Value* to;          ///< null on the last

  SAMPAN_DEVICE void operator()(Index thread) const {
    const Value total = combined(thread / inner / parts, thread / inner % parts, parts, thread % inner);
    if (to != nullptr) {
      to[thread] = total;
    } else {
      reduction.store(thread, total);
    }
  }

  SAMPAN_DEVICE Value combined(Index outer, Index first, Index step, Index i) const {
    Value total = reduction.identity();
    for (Index at = first; at < extent;) {
      const Index end = at + most_per_thread * step < extent ? at + most_per_thread * step : extent;
      Value part = reduction.identity();
      // So that several loads are under way at once.
#if defined(__CUDA_ARCH__)
#pragma unroll 4
#endif
      for (; at < end; at += step) {
        part = reduction.combine(
            part, from == nullptr ? reduction.load(outer, at, i) : from[(outer * extent + at) * inner + i]);
      }
      total = reduction.combine(total, part);
    }
    return total;
  }
};

/// The last level, with a team for each result.
template <class Reduction>
struct ReduceInTeams {
  using Value = typename Reduction::Value;
  using Memory = StripMemory<Value>;

  ReduceLevel<Reduction> level;
  Index results;
  int team_size;
  bool in_strips;

  SAMPAN_DEVICE void operator()(Index block, Index /*blocks*/, int thread, Memory& memory) const {
    const Team team(thread, team_size, memory.teams);
    const Index first = block * (block_threads / team_size);
    const Index result = first + thread / team_size;
    const Index read = in_strips ? first + Memory::column_of(thread) : result;
    const int rank = in_strips ? Memory::rank_of(thread) : team.rank();
    Value own = read < results ? level.combined(read / level.inner, rank, team_size, read % level.inner)
                               : level.reduction.identity();
    if (in_strips) own = memory.to_warps(thread, own);
    if (result >= results) return;
    const Value total =
        team.reduce(own, [this](const Value& a, const Value& b) { return level.reduction.combine(a, b); });
    if (team.leads()) level.reduction.store(result, total);
  }
};

/// Queues a reduction over the middle axis of [outer, extent, inner]. `Reduction` is a struct of values and device
/// pointers, with a trivial type `Value` and these SAMPAN_DEVICE functions, const or static:
///   Value identity();
///   Value combine(Value, Value);                       associative and commutative, up to rounding
///   Value load(Index outer, Index at, Index inner);    called once for each element
///   void store(Index result, Value);                   called once for each of [outer, inner], even if extent is 0
template <class Reduction>
void reduce_values(Cuda device, Index outer, Index extent, Index inner, const Reduction& reduction) {
  using Value = typename Reduction::Value;
  const Index results = outer * inner;
  if (results == 0) return;
  Index all_parts = 0;
  Index last_extent = extent;
  while (last_extent > longest_for_teams(last_extent == extent ? inner : 1)) {
    last_extent = divide_up(last_extent, most_per_thread);
    all_parts += last_extent;
  }
  std::optional<Scratch<Value>> partials;
  ReduceLevel<Reduction> level{reduction, extent, 1, inner, nullptr, nullptr};
  if (all_parts > 0) level.to = partials.emplace(results * all_parts, device.memory()).data();
  while (level.extent != last_extent) {
    level.parts = divide_up(level.extent, most_per_thread);
    for_each_index(device, results * level.parts, level);
    level.from = level.to;
    level.to += results * level.parts;
    level.extent = level.parts;
  }
  level.parts = 1;
  level.to = nullptr;
  if (level.extent <= most_per_thread) return for_each_index(device, results, level);
  // Partial results are few enough for a team to read them strided, which keeps more of the GPU busy.
  const bool in_strips = inner > 1 && level.from == nullptr;
  const int team_size = in_strips ? warp_threads : team_size_for(level.extent);
  for_each_block<StripMemory<Value>>(device, divide_up(results, block_threads / team_size),
                                     ReduceInTeams<Reduction>{level, results, team_size, in_strips});
}

template <class Reducer, class T, class Out>
struct ReduceArray {
  using Value = Reduced<Reducer, T>;

  Reduce<Reducer, T, Out> reduce;

  SAMPAN_DEVICE static Value identity() { return Reducer::template identity<Value>; }
  SAMPAN_DEVICE static Value combine(Value a, Value b) { return Reducer{}(Lane<Value>(a), Lane<Value>(b)).value; }
  SAMPAN_DEVICE Value load(Index outer, Index at, Index inner) const {
    return convert<Value>(reduce.x[(outer * reduce.extent + at) * reduce.inner + inner]);
  }
  SAMPAN_DEVICE void store(Index result, Value total) const { reduce.y[result] = convert<Out>(total); }
};

}  // namespace nvidia

template <class Reducer, Element T, class Out>
void launch(Cuda device, const Reduce<Reducer, T, Out>& reduce) {
  nvidia::reduce_values(device, reduce.outer, reduce.extent, reduce.inner,
                        nvidia::ReduceArray<Reducer, T, Out>{reduce});
}

}  // namespace sampan::detail
