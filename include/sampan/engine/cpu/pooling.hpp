// Pooling on the CPU, a register of channels at a time. Threads share out the lines of the output, image by image.
#pragma once

#include <algorithm>
#include <sampan/core/device.hpp>
#include <sampan/engine/cpu/dispatch.hpp>
#include <sampan/engine/cpu/parallel.hpp>
#include <sampan/engine/cpu/widened.hpp>
#include <sampan/engine/long_sum.hpp>
#include <sampan/engine/prebuilt.hpp>
#include <sampan/engine/problems/pooling.hpp>
#include <sampan/engine/problems/reduce.hpp>

namespace sampan::detail {
namespace cpu {

/// The input positions under the window of output position `at`.
SAMPAN_INLINE Range covered_by(const SlidingAxis& axis, Index at) {
  const Index start = at * axis.stride - axis.padding;
  return {std::max<Index>(start, 0), std::min(start + axis.taps, axis.input)};
}

inline bool windows_overlap(const SlidingAxis& axis) { return axis.stride < axis.taps && axis.output() > 1; }

/// Whether some input position lies under no window.
inline bool windows_leave_gaps(const SlidingAxis& axis) {
  return axis.stride > axis.taps || covered_by(axis, axis.output() - 1).end < axis.input;
}

/// The part of one window that lies inside the image, as offsets into x.
struct PoolWindow {
  Index corner;
  Index height;
  Index row_stride;
  Index width;
  Index channels;

  /// Calls `body(offset)` for each pixel in row-major order.
  template <class Body>
  SAMPAN_INLINE void for_each_tap(const Body& body) const {
    Index row = corner;
    for (Index rows_left = height; rows_left > 0; --rows_left, row += row_stride) {
      for (Index at = row; at < row + width * channels; at += channels) body(at);
    }
  }

  SAMPAN_INLINE Index divisor(Pooling pooling, const PoolGeometry& geometry) const {
    return pooling == Pooling::average ? geometry.rows.taps * geometry.columns.taps : height * width;
  }
};

/// Calls `body(window, offset into y)` along one line of the output. Lines are counted through the whole batch.
template <class Body>
SAMPAN_INLINE void for_each_window(const PoolGeometry& geometry, Index line, const Body& body) {
  const Index lines = geometry.rows.output();
  const Index windows = geometry.columns.output();
  const Index channels = geometry.channels;
  const Index row_stride = geometry.columns.input * channels;
  const Range rows = covered_by(geometry.rows, line % lines);
  const Index top = (line / lines * geometry.rows.input + rows.begin) * row_stride;
  for (Index at = 0; at < windows; ++at) {
    const Range columns = covered_by(geometry.columns, at);
    body(PoolWindow{top + columns.begin * channels, rows.size(), row_stride, columns.size(), channels},
         (line * windows + at) * channels);
  }
}

template <class T>
void max_pool_line(const PoolForward<T>& shared, Index line) {
  with_lanes<Compute<T>>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    // A local copy, which the stores cannot alias, stays in registers.
    const PoolForward<T> pool = shared;
    for_each_window(pool.geometry, line, [&](const PoolWindow& window, Index out) SAMPAN_INLINE_LAMBDA {
      for_each_run<L>(window.channels, [&](auto run) SAMPAN_INLINE_LAMBDA {
        L best = lowest<Compute<T>>;
        window.for_each_tap([&](Index at) SAMPAN_INLINE_LAMBDA { best = MaxReducer{}(best, load(run, pool.x + at)); });
        store(run, pool.y + out, best);
      });
    });
  });
}

template <class T>
void average_pool_line(const PoolForward<T>& shared, Index line) {
  with_lanes<Compute<T>>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    const PoolForward<T> pool = shared;
    for_each_window(pool.geometry, line, [&](const PoolWindow& window, Index out) SAMPAN_INLINE_LAMBDA {
      const L divisor = window.divisor(pool.pooling, pool.geometry);
      for_each_run<L>(window.channels, [&](auto run) SAMPAN_INLINE_LAMBDA {
        LongSum<L> sum;
        if (window.height * window.width <= sum_block) [[likely]] {
          window.for_each_tap([&](Index at) SAMPAN_INLINE_LAMBDA { sum.part += load(run, pool.x + at); });
        } else {
          Index taps = 0;
          window.for_each_tap([&](Index at) SAMPAN_INLINE_LAMBDA { sum.add(load(run, pool.x + at), taps++); });
        }
        store(run, pool.y + out, sum.value() / divisor);
      });
    });
  });
}

/// The first of a window's values that is the best, or NaN, takes its gradient.
template <class L>
SAMPAN_INLINE L claim_gradient(const L& value, const L& best, L& unclaimed) {
  const auto wins = value == best || value != value;  // NOLINT(misc-redundant-expression)
  const L claimed = where(wins, unclaimed, L(0));
  unclaimed = where(wins, L(0), unclaimed);
  return claimed;
}

/// Hands the gradients of one line back to its windows. They are added to dx if `adds`, and otherwise overwrite it.
template <class C>
void max_pool_backward_line(const PoolBackward<C>& shared, Index line, bool shared_adds) {
  with_lanes<C>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    const PoolBackward<C> pool = shared;
    const bool adds = shared_adds;
    for_each_window(pool.geometry, line, [&](const PoolWindow& window, Index out) SAMPAN_INLINE_LAMBDA {
      for_each_run<L>(window.channels, [&](auto run) SAMPAN_INLINE_LAMBDA {
        const L best = run.load(pool.y + out);
        L unclaimed = run.load(pool.dy + out);
        window.for_each_tap([&](Index at) SAMPAN_INLINE_LAMBDA {
          const L claimed = claim_gradient(run.load(pool.x + at), best, unclaimed);
          run.store(pool.dx + at, adds ? run.load(pool.dx + at) + claimed : claimed);
        });
      });
    });
  });
}

template <class C>
void average_pool_backward_line(const PoolBackward<C>& shared, Index line, bool shared_adds) {
  with_lanes<C>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    const PoolBackward<C> pool = shared;
    const bool adds = shared_adds;
    for_each_window(pool.geometry, line, [&](const PoolWindow& window, Index out) SAMPAN_INLINE_LAMBDA {
      const L divisor = window.divisor(pool.pooling, pool.geometry);
      for_each_run<L>(window.channels, [&](auto run) SAMPAN_INLINE_LAMBDA {
        const L share = run.load(pool.dy + out) / divisor;
        window.for_each_tap([&](Index at) SAMPAN_INLINE_LAMBDA {
          run.store(pool.dx + at, adds ? run.load(pool.dx + at) + share : share);
        });
      });
    });
  });
}

/// Zeroes the rows of dx that `line` is the first to reach or to pass, just before it writes to them.
template <class C>
void clear_new_rows(const PoolGeometry& geometry, Index line, C* dx) {
  const SlidingAxis& rows = geometry.rows;
  const Index at = line % rows.output();
  const Index first = at == 0 ? 0 : covered_by(rows, at - 1).end;
  const Index last = at == rows.output() - 1 ? rows.input : covered_by(rows, at).end;
  const Index row_stride = geometry.columns.input * geometry.channels;
  std::fill_n(dx + (line / rows.output() * rows.input + first) * row_stride, (last - first) * row_stride, C{0});
}

inline Index work_per_line(const PoolGeometry& geometry) {
  return geometry.columns.output() * geometry.rows.taps * geometry.columns.taps * geometry.channels;
}

template <class T>
void pool_forward(const PoolForward<T>& pool) {
  const auto pool_line = pool.pooling == Pooling::max ? max_pool_line<T> : average_pool_line<T>;
  parallel_for(pool.geometry.batch * pool.geometry.rows.output(), work_per_line(pool.geometry), [&](Range lines) {
    for (Index line = lines.begin; line < lines.end; ++line) pool_line(pool, line);
  });
}

template <class C>
void pool_backward(const PoolBackward<C>& pool) {
  const PoolGeometry& geometry = pool.geometry;
  const auto pool_line = pool.pooling == Pooling::max ? max_pool_backward_line<C> : average_pool_backward_line<C>;
  const bool adds = windows_overlap(geometry.rows) || windows_overlap(geometry.columns);
  const bool clears = adds || windows_leave_gaps(geometry.rows) || windows_leave_gaps(geometry.columns);
  const auto body = [&](Range lines) {
    for (Index line = lines.begin; line < lines.end; ++line) {
      if (clears) clear_new_rows(geometry, line, pool.dx);
      pool_line(pool, line, adds);
    }
  };
  // Lines that share rows of dx must stay on one thread.
  const Index granule = windows_overlap(geometry.rows) ? geometry.rows.output() : 1;
  parallel_for(geometry.batch * geometry.rows.output(), work_per_line(geometry), body, granule);
}

}  // namespace cpu

template <Floating T>
void launch(Cpu /*device*/, const PoolForward<T>& pool) {
  cpu::pool_forward(pool);
}

template <Floating T>
void launch(Cpu /*device*/, const PoolBackward<T>& pool) {
  const cpu::WideInput<T> x(pool.x, pool.geometry.input_size());
  const cpu::WideInput<T> y(pool.y, pool.geometry.output_size());
  const cpu::WideInput<T> dy(pool.dy, pool.geometry.output_size());
  const cpu::WideOutput<T> dx(pool.dx, pool.geometry.input_size());
  cpu::pool_backward<Compute<T>>({pool.pooling, pool.geometry, x.data(), y.data(), dy.data(), dx.data()});
  dx.commit();
}

SAMPAN_PREBUILT_KERNEL(PoolForward);
SAMPAN_PREBUILT_KERNEL(PoolBackward);

}  // namespace sampan::detail
