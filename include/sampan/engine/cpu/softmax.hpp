// Softmax on the CPU, a row at a time.
#pragma once

#include <cmath>
#include <sampan/core/device.hpp>
#include <sampan/engine/cpu/rows.hpp>
#include <sampan/engine/cpu/widened.hpp>
#include <sampan/engine/prebuilt.hpp>
#include <sampan/engine/problems/softmax.hpp>

namespace sampan::detail {
namespace cpu {

/// What a row costs, in the units of `part_count`.
inline Index softmax_work(Index columns) { return 4 * round_up(columns, widest_lanes); }

/// softmax(x) = exp(x - peak) / sum.
template <class C>
struct SoftmaxScale {
  C peak;
  C sum;
};

/// Also leaves exp(x - peak) in `exponentials`, unless that is null. A NaN reaches the sum, whatever it does to the
/// peak. Out of line, so that softmax and both directions of cross-entropy share one copy of the exponential.
template <class C>
SAMPAN_NOINLINE SoftmaxScale<C> softmax_scale(const C* x, Index columns, C* exponentials) {
  SoftmaxScale<C> scale{};
  with_lanes<C>([=, &scale]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    L peaks = lowest<C>;
    for_each_run<L>(
        columns, [x, &peaks](auto run) SAMPAN_INLINE_LAMBDA { peaks = max(peaks, padded(run, run.load(x), peaks)); });
    const C peak = fold(peaks, [](Lane<C> a, Lane<C> b) SAMPAN_INLINE_LAMBDA { return max(a, b); });

    L sum = 0;
    const auto add = [x, exponentials, peak, &sum](auto run) SAMPAN_INLINE_LAMBDA {
      const L exponential = padded(run, exp(run.load(x) - peak), L(0));
      if (exponentials != nullptr) run.store(exponentials, exponential);
      sum += exponential;
    };
    sum_runs<L>(columns, add, sum);
    scale = {peak, sum.total()};
  });
  return scale;
}

template <class C>
void softmax_rows(const SoftmaxForward<C>& shared, Range rows) {
  with_lanes<C>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    const SoftmaxForward<C> softmax = shared;
    for (Index row = rows.begin; row < rows.end; ++row) {
      const C* const x = softmax.x + row * softmax.columns;
      C* const y = softmax.y + row * softmax.columns;
      const SoftmaxScale<C> scale = softmax_scale<C>(x, softmax.columns, softmax.logarithm ? nullptr : y);
      if (softmax.logarithm) {
        // Adding the peak to the logarithm first would round the logarithm away when the peak is large.
        const L log_sum = std::log(scale.sum);
        for_each_run<L>(softmax.columns,
                        [&](auto run) SAMPAN_INLINE_LAMBDA { run.store(y, run.load(x) - scale.peak - log_sum); });
      } else {
        const L factor = 1 / scale.sum;
        for_each_run<L>(softmax.columns, [&](auto run) SAMPAN_INLINE_LAMBDA { run.store(y, run.load(y) * factor); });
      }
    }
  });
}

template <class C>
void softmax_backward_rows(const SoftmaxBackward<C>& shared, Range rows) {
  with_lanes<C>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    const SoftmaxBackward<C> softmax = shared;
    for (Index row = rows.begin; row < rows.end; ++row) {
      const C* const y = softmax.y + row * softmax.columns;
      const C* const dy = softmax.dy + row * softmax.columns;
      C* const dx = softmax.dx + row * softmax.columns;
      L sums = 0;
      const auto add = [&](auto run) SAMPAN_INLINE_LAMBDA {
        sums += softmax.logarithm ? run.load(dy) : run.load(dy) * run.load(y);
      };
      sum_runs<L>(softmax.columns, add, sums);
      const L sum = sums.total();
      for_each_run<L>(softmax.columns, [&](auto run) SAMPAN_INLINE_LAMBDA {
        run.store(dx, softmax.logarithm ? run.load(dy) - exp(run.load(y)) * sum : (run.load(dy) - sum) * run.load(y));
      });
    }
  });
}

}  // namespace cpu

template <Floating T>
void launch(Cpu /*device*/, const SoftmaxForward<T>& softmax) {
  const Index columns = softmax.columns;
  if (columns == 0) return;
  const auto solve = [&](Index first, Index rows) {
    const cpu::WideInput<T> x(softmax.x + first * columns, rows * columns);
    const cpu::WideOutput<T> y(softmax.y + first * columns, rows * columns);
    cpu::softmax_rows<Compute<T>>({rows, columns, softmax.logarithm, x.data(), y.data()}, {0, rows});
    y.commit();
  };
  cpu::parallel_for(softmax.rows, cpu::softmax_work(columns),
                    [&](cpu::Range rows) { cpu::for_each_wide_block<T>(rows, columns, solve); });
}

template <Floating T>
void launch(Cpu /*device*/, const SoftmaxBackward<T>& softmax) {
  const Index columns = softmax.columns;
  if (columns == 0) return;
  const auto solve = [&](Index first, Index rows) {
    const cpu::WideInput<T> y(softmax.y + first * columns, rows * columns);
    const cpu::WideInput<T> dy(softmax.dy + first * columns, rows * columns);
    const cpu::WideOutput<T> dx(softmax.dx + first * columns, rows * columns);
    cpu::softmax_backward_rows<Compute<T>>({rows, columns, softmax.logarithm, y.data(), dy.data(), dx.data()},
                                           {0, rows});
    dx.commit();
  };
  cpu::parallel_for(softmax.rows, cpu::softmax_work(columns),
                    [&](cpu::Range rows) { cpu::for_each_wide_block<T>(rows, columns, solve); });
}

SAMPAN_PREBUILT_KERNEL(SoftmaxForward);
SAMPAN_PREBUILT_KERNEL(SoftmaxBackward);

}  // namespace sampan::detail
