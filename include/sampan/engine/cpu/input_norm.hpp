// Applying an InputNorm to a block on its way into the cache.
#pragma once

#include <sampan/engine/cpu/convert.hpp>
#include <sampan/engine/problems/normalization.hpp>

namespace sampan::detail::cpu {

/// Both matrices are row-major, and `to` may be `from`. It rounds as batch norm does, whose backward finds the mask.
template <class C, class From, class To>
SAMPAN_NOINLINE void copy_normalized(Index rows, Index channels, const InputNorm<C>& shared_norm, const From* from,
                                     Index from_stride, To* to, Index to_stride) {
  with_lanes<C>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    // Local copies, which the stores cannot alias, stay in registers.
    const InputNorm<C> norm = shared_norm;
    const L low(norm.clamp.low);
    const L high(norm.clamp.high);
    const Index count = channels;
    for (Index row = 0; row < rows; ++row) {
      const From* const source = from + row * from_stride;
      To* const target = to + row * to_stride;
      for_each_run<L>(count, [&](auto run) SAMPAN_INLINE_LAMBDA {
        prefetch<L::width>(source, run.start + stream_lead);
        const L value = fma(load(run, source) - run.load(norm.mean), run.load(norm.scale), run.load(norm.bias));
        store(run, target, min(max(value, low), high));
      });
    }
  });
}

}  // namespace sampan::detail::cpu
