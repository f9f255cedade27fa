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

/// Calls `body(part, first_input, first_output)` for parts of the batch, which tiling windows can take as one tall
/// image.
template <Floating T, class Body>
void for_each_pooled_block(const PoolGeometry& geometry, const Body& body) {
  const Index line_size = geometry.rows.taps * geometry.columns.input * geometry.channels;
  parallel_for(geometry.batch * geometry.rows.output(), line_size, [&](Range lines) {
    for_each_wide_block<T>(lines, line_size, [&](Index first, Index count) {
      PoolGeometry part = geometry;
      part.batch = 1;
      part.rows.input = count * geometry.rows.taps;
      body(part, first * line_size, first * geometry.columns.output() * geometry.channels);
    });
  });
}

template <class C>
SAMPAN_NOINLINE void pool_and_normalize(const InputNorm<C>& norm, const PoolGeometry& geometry, const C* x, C* winners,
                                        C* y) {
  with_lanes<C>([=]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    const auto pool = [=](const PoolWindow& window, Index out) SAMPAN_INLINE_LAMBDA {
      for_each_run<L>(window.channels, [&](auto run) SAMPAN_INLINE_LAMBDA {
        const ChannelLanes<L> lanes(norm, run);
        const L direction = where(lanes.scale < L(0), L(-1), L(1));
        L best = lowest<C>;
        window.for_each_tap([&](Index at)
                                SAMPAN_INLINE_LAMBDA { best = MaxReducer{}(best, run.load(x + at) * direction); });
        const L winner = best * direction;
        run.store(winners + out, winner);
        run.store(y + out, norm.clamp(lanes.before_clamp(winner - lanes.mean)));
      });
    };
    for (Index line = 0, lines = geometry.rows.output(); line < lines; ++line) for_each_window(geometry, line, pool);
  });
}

/// `norm` has its statistics, and no weight of zero. `winners` and `y` have the pooled extents.
template <Floating T>
void normalize_and_pool(const BatchNormForward<T>& norm, const PoolGeometry& geometry, T* winners, T* y) {
  const Scratch<Compute<T>> terms(3 * norm.channels);
  const InputNorm<Compute<T>> map = fill_norm_terms(norm, terms.data());
  for_each_pooled_block<T>(geometry, [&](const PoolGeometry& part, Index input, Index output) {
    const WideInput<T> x(norm.x + input, part.input_size());
    const WideOutput<T> wide_winners(winners + output, part.output_size());
    const WideOutput<T> wide_y(y + output, part.output_size());
    pool_and_normalize(map, part, x.data(), wide_winners.data(), wide_y.data());
    wide_winners.commit();
    wide_y.commit();
  });
}

template <class C>
SAMPAN_NOINLINE void unpool_norm_gradients(const NormGradient<C>& terms, const PoolGeometry& geometry, const C* x,
                                           const C* winners, const C* dy, C* dx) {
  with_lanes<C>([=]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    const auto write = [=](const PoolWindow& window, Index out) SAMPAN_INLINE_LAMBDA {
      for_each_run<L>(window.channels, [&](auto run) SAMPAN_INLINE_LAMBDA {
        const ChannelLanes<L> lanes(terms.norm, run);
        const L offset = terms.offsets != nullptr ? run.load(terms.offsets) : L(0);
        const L slope = terms.offsets != nullptr ? run.load(terms.slopes) : L(0);
        const L winner = run.load(winners + out);
        L unclaimed = terms.norm.clamp.backward(lanes.before_clamp(winner - lanes.mean), run.load(dy + out));
        window.for_each_tap([&](Index at) SAMPAN_INLINE_LAMBDA {
          const L value = run.load(x + at);
          L gradient = claim_gradient(value, winner, unclaimed);
          if (terms.offsets != nullptr) gradient -= fma(slope, value - lanes.mean, offset);
          run.store(dx + at, gradient * lanes.scale);
        });
      });
    };
    for (Index line = 0, lines = geometry.rows.output(); line < lines; ++line) for_each_window(geometry, line, write);
  });
}

/// `norm.dy` has the pooled extents.
template <Floating T>
void pooled_norm_backward(const BatchNormBackward<T>& norm, const PoolGeometry& geometry, const T* winners) {
  const Scratch<Compute<T>> terms(5 * norm.channels);
  const auto gradient = sum_norm_gradients(norm, geometry.output_size() / geometry.channels, winners, terms.data());
  if (norm.dx == nullptr) return;
  for_each_pooled_block<T>(geometry, [&](const PoolGeometry& part, Index input, Index output) {
    const WideInput<T> x(norm.x + input, part.input_size());
    const WideInput<T> wide_winners(winners + output, part.output_size());
    const WideInput<T> dy(norm.dy + output, part.output_size());
    const WideOutput<T> dx(norm.dx + input, part.input_size());
    unpool_norm_gradients(gradient, part, x.data(), wide_winners.data(), dy.data(), dx.data());
    dx.commit();
  });
}

}  // namespace sampan::detail::cpu
