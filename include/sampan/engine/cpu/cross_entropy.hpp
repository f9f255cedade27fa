// Cross-entropy on the CPU. Backward computes the softmax again, which is cheaper than keeping it.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <sampan/core/device.hpp>
#include <sampan/core/error.hpp>
#include <sampan/engine/cpu/softmax.hpp>
#include <sampan/engine/cpu/widened.hpp>
#include <sampan/engine/prebuilt.hpp>
#include <sampan/engine/problems/softmax.hpp>

namespace sampan::detail {
namespace cpu {

inline void check_labels(const std::int64_t* labels, Index rows, Index classes, std::int64_t ignore_index) {
  for (Index row = 0; row < rows; ++row) {
    if ((labels[row] >= 0 && labels[row] < classes) || labels[row] == ignore_index) continue;
    fail<ValueError>("cross_entropy: found the label ", labels[row], " in row ", row, ", but labels must be in [0, ",
                     classes, ") or equal the ignore_index, ", ignore_index);
  }
}

template <Floating T>
CrossEntropyInputs<Compute<T>> with_logits(const CrossEntropyInputs<T>& in, const Compute<T>* logits) {
  return {in.rows, in.classes, in.ignore_index, in.smoothing, logits, in.labels, in.class_weights};
}

template <class C>
C class_weight(const CrossEntropyInputs<C>& in, Index label) {
  return in.class_weights != nullptr ? in.class_weights[label] : C{1};
}

/// The sum over the classes of -w[c] log p[c].
template <class C>
C smoothed_loss(const CrossEntropyInputs<C>& in, const C* logits, C peak, C log_sum) {
  C total = 0;
  with_lanes<C>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    L sum = 0;
    const auto add = [&](auto run) SAMPAN_INLINE_LAMBDA {
      const L surprise = padded(run, peak - run.load(logits) + log_sum, L(0));
      sum += in.class_weights != nullptr ? surprise * run.load(in.class_weights) : surprise;
    };
    sum_runs<L>(in.classes, add, sum);
    total = sum.total();
  });
  return total;
}

template <class C>
void cross_entropy_rows(const CrossEntropyForward<C>& loss, Range rows) {
  const CrossEntropyInputs<C>& in = loss.inputs;
  const auto smoothing = static_cast<C>(in.smoothing);
  for (Index row = rows.begin; row < rows.end; ++row) {
    const std::int64_t label = in.labels[row];
    if (label == in.ignore_index) {
      loss.losses[row] = loss.weights[row] = 0;
      continue;
    }
    const C* const logits = in.logits + row * in.classes;
    const SoftmaxScale<C> scale = softmax_scale<C>(logits, in.classes, nullptr);
    const C log_sum = std::log(scale.sum);
    const C weight = class_weight(in, label);
    C value = (1 - smoothing) * weight * (scale.peak - logits[label] + log_sum);
    if (smoothing != 0)
      value += smoothing / static_cast<C>(in.classes) * smoothed_loss(in, logits, scale.peak, log_sum);
    loss.losses[row] = value;
    loss.weights[row] = weight;
  }
}

/// row = row * factor - to_each * class weights.
template <class C>
void scale_and_smooth(const CrossEntropyInputs<C>& in, C* row, C factor, C to_each) {
  with_lanes<C>([=, classes = in.classes, weights = in.class_weights]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    for_each_run<L>(classes, [=](auto run) SAMPAN_INLINE_LAMBDA {
      run.store(row, run.load(row) * factor - (weights != nullptr ? run.load(weights) * to_each : L(to_each)));
    });
  });
}

/// A row's gradient is p * (the sum of its targets) - targets. `mean_weight` is the mean of the class weights.
template <class C>
void cross_entropy_backward_rows(const CrossEntropyBackward<C>& loss, C mean_weight, Range rows) {
  const CrossEntropyInputs<C>& in = loss.inputs;
  const auto smoothing = static_cast<C>(in.smoothing);
  for (Index row = rows.begin; row < rows.end; ++row) {
    const std::int64_t label = in.labels[row];
    C* const dlogits = loss.dlogits + row * in.classes;
    if (label == in.ignore_index) {
      std::fill_n(dlogits, in.classes, C{0});
      continue;
    }
    const SoftmaxScale<C> scale = softmax_scale<C>(in.logits + row * in.classes, in.classes, dlogits);
    const C to_label = loss.dlosses[row] * (1 - smoothing) * class_weight(in, label);
    const C to_all = loss.dlosses[row] * smoothing;
    scale_and_smooth(in, dlogits, (to_label + to_all * mean_weight) / scale.sum, to_all / static_cast<C>(in.classes));
    dlogits[label] -= to_label;
  }
}

template <class C>
C mean_class_weight(const C* class_weights, Index classes) {
  if (class_weights == nullptr || classes == 0) return 1;
  double sum = 0;
  for (Index label = 0; label < classes; ++label) sum += class_weights[label];
  return static_cast<C>(sum / static_cast<double>(classes));
}

}  // namespace cpu

template <Floating T>
void launch(Cpu /*device*/, const CrossEntropyForward<T>& loss) {
  const CrossEntropyInputs<T>& in = loss.inputs;
  cpu::check_labels(in.labels, in.rows, in.classes, in.ignore_index);
  const cpu::WideInput<T> logits(in.logits, in.rows * in.classes);
  const CrossEntropyForward<Compute<T>> wide{cpu::with_logits(in, logits.data()), loss.losses, loss.weights};
  cpu::parallel_for(in.rows, cpu::softmax_work(in.classes),
                    [&](cpu::Range rows) { cpu::cross_entropy_rows(wide, rows); });
}

template <Floating T>
void launch(Cpu /*device*/, const CrossEntropyBackward<T>& loss) {
  const CrossEntropyInputs<T>& in = loss.inputs;
  cpu::check_labels(in.labels, in.rows, in.classes, in.ignore_index);
  const cpu::WideInput<T> logits(in.logits, in.rows * in.classes);
  const cpu::WideOutput<T> dlogits(loss.dlogits, in.rows * in.classes);
  const CrossEntropyBackward<Compute<T>> wide{cpu::with_logits(in, logits.data()), loss.dlosses, dlogits.data()};
  const Compute<T> mean_weight = cpu::mean_class_weight(in.class_weights, in.classes);
  cpu::parallel_for(in.rows, cpu::softmax_work(in.classes),
                    [&](cpu::Range rows) { cpu::cross_entropy_backward_rows(wide, mean_weight, rows); });
  dlogits.commit();
}

SAMPAN_PREBUILT_KERNEL(CrossEntropyForward);
SAMPAN_PREBUILT_KERNEL(CrossEntropyBackward);

}  // namespace sampan::detail
