// Batch norm and its activation, followed by a max pooling whose windows tile the image.
//
// Each channel's map only rises or only falls, so a window's winner can be found before the norm. Neither the norm's
// result nor its gradient is then ever stored, and backward takes its sums over the winners alone.
#pragma once

#include <sampan/engine/cpu/batch_norm.hpp>
#include <sampan/engine/cpu/pooling.hpp>

namespace sampan::detail::cpu {

inline bool windows_tile(const SlidingAxis& axis) {
  return axis.dilation == 1 && axis.padding == 0 && axis.stride == axis.taps && axis.input % axis.taps == 0;
}

/// `norm` has its statistics, and no weight of zero. `winners` and `y` have the pooled extents.
template <Floating T>
void normalize_and_pool(const BatchNormForward<T>& norm, const PoolGeometry& geometry, T* winners, T* y) {
  using C = Compute<T>;
  const Scratch<C> terms(3 * norm.channels);
  const InputNorm<C> map = fill_norm_terms(norm, terms.data());
  const auto pool_lines = [&](Range lines) {
    with_lanes<C>([=, x = norm.x]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
      const auto pool = [=](const PoolWindow& window, Index out) SAMPAN_INLINE_LAMBDA {
        for_each_run<L>(window.channels, [&](auto run) SAMPAN_INLINE_LAMBDA {
          const ChannelLanes<L> lanes(map, run);
          const L direction = where(lanes.scale < L(0), L(-1), L(1));
          L best = lowest<C>;
          window.for_each_tap([&](Index at)
                                  SAMPAN_INLINE_LAMBDA { best = MaxReducer{}(best, load(run, x + at) * direction); });
          const L winner = best * direction;
          store(run, winners + out, winner);
          store(run, y + out, map.clamp(lanes.before_clamp(winner - lanes.mean)));
        });
      };
      for (Index line = lines.begin; line < lines.end; ++line) for_each_window(geometry, line, pool);
    });
  };
  parallel_for(geometry.batch * geometry.rows.output(), work_per_line(geometry), pool_lines);
}

/// `norm.dy` has the pooled extents.
template <Floating T>
void pooled_norm_backward(const BatchNormBackward<T>& norm, const PoolGeometry& geometry, const T* winners) {
  using C = Compute<T>;
  const Scratch<C> room(5 * norm.channels);
  const auto terms = sum_norm_gradients(norm, geometry.output_size() / geometry.channels, winners, room.data());
  if (norm.dx == nullptr) return;
  const auto write_lines = [&](Range lines) {
    with_lanes<C>([=, map = terms.norm, offsets = terms.offsets,
                   slopes = terms.slopes]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
      const auto write = [=, x = norm.x, dy = norm.dy, dx = norm.dx](const PoolWindow& window,
                                                                     Index out) SAMPAN_INLINE_LAMBDA {
        for_each_run<L>(window.channels, [&](auto run) SAMPAN_INLINE_LAMBDA {
          const ChannelLanes<L> lanes(map, run);
          const L offset = offsets != nullptr ? run.load(offsets) : L(0);
          const L slope = offsets != nullptr ? run.load(slopes) : L(0);
          const L winner = load(run, winners + out);
          L unclaimed = map.clamp.backward(lanes.before_clamp(winner - lanes.mean), load(run, dy + out));
          window.for_each_tap([&](Index at) SAMPAN_INLINE_LAMBDA {
            const L value = load(run, x + at);
            L gradient = claim_gradient(value, winner, unclaimed);
            if (offsets != nullptr) gradient -= fma(slope, value - lanes.mean, offset);
            store(run, dx + at, gradient * lanes.scale);
          });
        });
      };
      for (Index line = lines.begin; line < lines.end; ++line) for_each_window(geometry, line, write);
    });
  };
  parallel_for(geometry.batch * geometry.rows.output(), work_per_line(geometry), write_lines);
}

}  // namespace sampan::detail::cpu
