// Cross-entropy on a GPU, in one launch for each direction. A row with a bad label raises the fault, and is then
// treated like an ignored one.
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

template <class T, class C = Compute<T>>
struct CrossEntropyRow {
  LabelledRows<T> in;
  TargetShares<C> shares;
  C* losses;
  C* weights;

  SAMPAN_DEVICE void operator()(const Team& team, Index row) const {
    if (team.leads()) in.check_label(row);
    if (!in.counts(row)) {
      if (team.leads()) losses[row] = weights[row] = 0;
      return;
    }
    const T* const logits = in.logits + row * in.classes;
    const auto scale = SoftmaxScale<C>::of(team, logits, in.classes);
    const auto term = [&](Index label, C logit) { return in.weight(label) * scale.log_probability(logit); };
    const C smoothed = in.smoothing != 0 ? shares.each * row_sum(team, in.classes, term, logits) : C{0};
    if (!team.leads()) return;
    const Index label = in.labels[row];
    // Subtracted from zero, so that a perfect row does not give minus zero.
    losses[row] = 0 - shares.label * term(label, convert<C>(logits[label])) - smoothed;
    weights[row] = in.weight(label);
  }
};

/// A row's gradient is p * (the sum of its targets) - targets.
template <class T, class C = Compute<T>>
struct LogitGradientRow {
  LabelledRows<T> in;
  TargetShares<C> shares;
  const C* dlosses;
  T* dlogits;

  SAMPAN_DEVICE void operator()(const Team& team, Index row) const {
    if (team.leads()) in.check_label(row);
    T* const out = dlogits + row * in.classes;
    if (!in.counts(row)) return team.transform(in.classes, out, [](Index /*column*/) { return C{0}; });
    const T* const logits = in.logits + row * in.classes;
    const auto scale = SoftmaxScale<C>::of(team, logits, in.classes);
    const auto itself = [](Index /*column*/, C weight) { return weight; };
    const C all_weights = in.class_weights != nullptr && in.smoothing != 0
                              ? row_sum(team, in.classes, itself, in.class_weights)
                              : static_cast<C>(in.classes);
    const Index label = in.labels[row];
    const C to_label = shares.label * in.weight(label);
    const C total = to_label + shares.each * all_weights;
    const C dloss = dlosses[row];
    const auto gradient = [&](Index column, C logit) {
      const C target = shares.each * in.weight(column) + (column == label ? to_label : C{0});
      return dloss * (scale.probability(logit) * total - target);
    };
    team.transform(in.classes, out, gradient, logits);
  }
};

}  // namespace nvidia

template <Floating T>
void launch(Cuda device, const CrossEntropyForward<T>& loss) {
  const nvidia::LabelledRows<T> in{loss.inputs, device.memory().fault()};
  nvidia::for_each_row(device, in.rows, in.classes,
                       nvidia::CrossEntropyRow<T>{in, nvidia::target_shares(loss.inputs), loss.losses, loss.weights});
}

template <Floating T>
void launch(Cuda device, const CrossEntropyBackward<T>& loss) {
  const nvidia::LabelledRows<T> in{loss.inputs, device.memory().fault()};
  nvidia::for_each_row(device, in.rows, in.classes,
                       nvidia::LogitGradientRow<T>{in, nvidia::target_shares(loss.inputs), loss.dlosses, loss.dlogits});
}

}  // namespace sampan::detail
