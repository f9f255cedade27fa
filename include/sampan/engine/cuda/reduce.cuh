// Reductions on a GPU, as a tree of launches. Its shape depends only on `extent` and `inner`, so a result has the same
// bits in every run, and whatever the other rows are.
#pragma once

#include <algorithm>
#include <sampan/engine/cuda/for_each.cuh>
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

/// How many partial results one launch makes of `extent` values.
inline Index partial_count(Index extent, Index inner) {
  constexpr Index most_per_thread = 32;
  constexpr Index floats_per_sector = 8;  // memory is read in sectors, which neighbouring threads should use up
  if (extent <= most_per_thread) return 1;
  return std::max(divide_up(extent, most_per_thread), divide_up(floats_per_sector, inner));
}

/// One level of the tree: [outer, extent, inner] to [outer, parts, inner]. A thread takes every `parts`-th value, so
/// that neighbouring threads read neighbouring addresses. One type serves all levels, to compile a single kernel.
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
    const Index i = thread % inner;
    const Index part = thread / inner % parts;
    const Index outer = thread / inner / parts;
    Value total = reduction.identity();
    if (from == nullptr) {
      for (Index at = part; at < extent; at += parts) total = reduction.combine(total, reduction.load(outer, at, i));
    } else {
      for (Index at = part; at < extent; at += parts)
        total = reduction.combine(total, from[(outer * extent + at) * inner + i]);
    }
    if (to != nullptr) {
      to[thread] = total;
    } else {
      reduction.store(thread, total);
    }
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
  ReduceLevel<Reduction> level{reduction, extent, partial_count(extent, inner), inner, nullptr, nullptr};
  if (level.parts == 1) return for_each_index(device, results, level);

  Index all_parts = 0;
  for (Index parts = level.parts; parts > 1; parts = partial_count(parts, inner)) all_parts += parts;
  const Scratch<Value> partials(results * all_parts, device.memory());
  level.to = partials.data();
  while (level.parts > 1) {
    for_each_index(device, results * level.parts, level);
    level.from = level.to;
    level.to += results * level.parts;
    level.extent = level.parts;
    level.parts = partial_count(level.extent, inner);
  }
  level.to = nullptr;
  for_each_index(device, results, level);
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
