// Cross-entropy on a GPU. A row with a bad label raises the fault, and is then treated like an ignored one.
#pragma once

#include <cstdint>
#include <sampan/engine/cuda/softmax.cuh>

namespace sampan::detail {
namespace nvidia {

/// The inputs, and what every kernel here asks of them.
template <class T>
struct LabelledRows : CrossEntropyInputs<T> {
  using C = Compute<T>;

  Fault* fault;
  // Members, since a literal in device code would lie in the GPU's memory.
  const char* operation = "cross_entropy";
  const char* what = "label";

  SAMPAN_DEVICE bool counts(Index row) const {
    const std::int64_t label = this->labels[row];
    return label != this->ignore_index && label >= 0 && label < this->classes;
  }
  SAMPAN_DEVICE void check_label(Index row) const {
    const std::int64_t label = this->labels[row];
    if (label != this->ignore_index && !counts(row)) fault->raise(operation, what, label, row, this->classes);
  }
  SAMPAN_DEVICE C logit(Index row, Index label) const { return convert<C>(this->logits[row * this->classes + label]); }
  SAMPAN_DEVICE C weight(Index label) const {
    return this->class_weights != nullptr ? this->class_weights[label] : C{1};
  }
};

/// The shares of a row's target that go to its label, and to each class.
template <class C>
struct TargetShares {
  C label;
  C each;
};

template <class T, class C = Compute<T>>
TargetShares<C> target_shares(const CrossEntropyInputs<T>& in) {
  const double each = in.classes > 0 ? in.smoothing / static_cast<double>(in.classes) : 0;
  return {static_cast<C>(1 - in.smoothing), static_cast<C>(each)};
}

/// Writes each row's scale, its weight, and its label's term of the loss.
template <class T, class C = Compute<T>>
struct FindLabelLoss : ScalingRows<T> {
  LabelledRows<T> in;
  C share;
  SoftmaxScale<C>* scales;
  C* losses;
  C* weights;

  SAMPAN_DEVICE void store(Index row, SoftmaxScale<C> scale) const {
    in.check_label(row);
    scales[row] = scale;
    if (!in.counts(row)) {
      losses[row] = weights[row] = 0;
      return;
    }
    const Index label = in.labels[row];
    const C weight = in.weight(label);
    // Subtracted from zero, so that a perfect row does not give minus zero.
    losses[row] = 0 - share * weight * scale.log_probability(in.logit(row, label));
    weights[row] = weight;
  }
};

template <class T, class C = Compute<T>>
struct AddSmoothedLoss : Summing<C> {
  LabelledRows<T> in;
  C share;
  const SoftmaxScale<C>* scales;
  C* losses;

  SAMPAN_DEVICE C load(Index row, Index label, Index /*inner*/) const {
    return in.weight(label) * scales[row].log_probability(in.logit(row, label));
  }
  SAMPAN_DEVICE void store(Index row, C sum) const {
    if (in.counts(row)) losses[row] -= share * sum;
  }
};

template <class T, class C = Compute<T>>
struct FindCheckedScales : ScalingRows<T> {
  LabelledRows<T> in;
  SoftmaxScale<C>* scales;

  SAMPAN_DEVICE void store(Index row, SoftmaxScale<C> scale) const {
    in.check_label(row);
    scales[row] = scale;
  }
};

/// A row's gradient is p * (the sum of its targets) - targets.
template <class T, class C = Compute<T>>
struct LogitGradientElement {
  LabelledRows<T> in;
  TargetShares<C> shares;
  const C* weight_sum;  ///< of all classes; null if they have no weights, or if there is no smoothing
  const SoftmaxScale<C>* scales;
  const C* dlosses;
  T* dlogits;

  SAMPAN_DEVICE void operator()(Index at) const {
    const Index row = at / in.classes;
    const Index column = at % in.classes;
    if (!in.counts(row)) {
      dlogits[at] = T{};
      return;
    }
    const Index label = in.labels[row];
    const C to_label = shares.label * in.weight(label);
    const C total = to_label + shares.each * (weight_sum != nullptr ? *weight_sum : static_cast<C>(in.classes));
    const C target = shares.each * in.weight(column) + (column == label ? to_label : C{0});
    dlogits[at] = convert<T>(dlosses[row] * (scales[row].probability(in.logit(row, column)) * total - target));
  }
};

}  // namespace nvidia

template <Floating T>
void launch(Cuda device, const CrossEntropyForward<T>& loss) {
  if (loss.inputs.rows == 0) return;
  nvidia::Gpu& gpu = device.memory();
  const nvidia::LabelledRows<T> in{loss.inputs, gpu.fault()};
  const auto shares = nvidia::target_shares(loss.inputs);
  const Scratch<nvidia::SoftmaxScale<Compute<T>>> scales(in.rows, gpu);
  nvidia::reduce_values(
      device, in.rows, in.classes, 1,
      nvidia::FindLabelLoss<T>{{in.logits, in.classes}, in, shares.label, scales.data(), loss.losses, loss.weights});
  if (in.smoothing == 0) return;
  nvidia::reduce_values(device, in.rows, in.classes, 1,
                        nvidia::AddSmoothedLoss<T>{{}, in, shares.each, scales.data(), loss.losses});
}

template <Floating T>
void launch(Cuda device, const CrossEntropyBackward<T>& loss) {
  using C = Compute<T>;
  if (loss.inputs.rows == 0) return;
  nvidia::Gpu& gpu = device.memory();
  const nvidia::LabelledRows<T> in{loss.inputs, gpu.fault()};
  const Scratch<nvidia::SoftmaxScale<C>> scales(in.rows, gpu);
  nvidia::reduce_values(device, in.rows, in.classes, 1,
                        nvidia::FindCheckedScales<T>{{in.logits, in.classes}, in, scales.data()});
  const Scratch<C> sum(1, gpu);
  C* const weight_sum = in.class_weights != nullptr && in.smoothing != 0 ? sum.data() : nullptr;
  if (weight_sum != nullptr) launch(device, Reduce<SumReducer, C>{1, in.classes, 1, in.class_weights, weight_sum});
  nvidia::for_each_index(device, in.rows * in.classes,
                         nvidia::LogitGradientElement<T>{in, nvidia::target_shares(loss.inputs), weight_sum,
                                                         scales.data(), loss.dlosses, loss.dlogits});
}

}  // namespace sampan::detail
