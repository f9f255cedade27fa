// Cross-entropy, as the sum over the classes of -target * log p.
#pragma once

#include <cmath>
#include <sampan/core/error.hpp>
#include <vector>
#include "reference/softmax.hpp"

namespace sampan::detail {
namespace reference {

template <class T>
double class_weight(const CrossEntropyInputs<T>& in, Index label) {
  return in.class_weights != nullptr ? in.class_weights[label] : 1;
}

/// The weighted and smoothed targets of a row that is not ignored.
template <class T>
std::vector<double> class_targets(const CrossEntropyInputs<T>& in, Index row) {
  const Index label = in.labels[row];
  if (label < 0 || label >= in.classes)
    fail<ValueError>("cross_entropy: the label ", label, " is not in [0, ", in.classes, ")");
  std::vector<double> targets(static_cast<std::size_t>(in.classes));
  for (Index i = 0; i < in.classes; ++i) {
    targets[i] =
        class_weight(in, i) * (in.smoothing / static_cast<double>(in.classes) + (i == label ? 1 - in.smoothing : 0));
  }
  return targets;
}

}  // namespace reference

template <Floating T>
void launch(Reference /*device*/, const CrossEntropyForward<T>& loss) {
  const CrossEntropyInputs<T>& in = loss.inputs;
  for (Index row = 0; row < in.rows; ++row) {
    loss.losses[row] = loss.weights[row] = 0;
    if (in.labels[row] == in.ignore_index) continue;
    const std::vector<double> targets = reference::class_targets(in, row);
    const std::vector<double> logs = reference::log_probabilities(in.logits + row * in.classes, in.classes);
    double sum = 0;
    for (Index i = 0; i < in.classes; ++i) {
      if (in.smoothing != 0 || i == in.labels[row]) sum -= targets[i] * logs[i];
    }
    loss.losses[row] = static_cast<Compute<T>>(sum);
    loss.weights[row] = static_cast<Compute<T>>(reference::class_weight(in, in.labels[row]));
  }
}

template <Floating T>
void launch(Reference /*device*/, const CrossEntropyBackward<T>& loss) {
  const CrossEntropyInputs<T>& in = loss.inputs;
  for (Index row = 0; row < in.rows; ++row) {
    T* const dlogits = loss.dlogits + row * in.classes;
    for (Index i = 0; i < in.classes; ++i) dlogits[i] = convert<T>(0.0);
    if (in.labels[row] == in.ignore_index) continue;
    const std::vector<double> targets = reference::class_targets(in, row);
    const std::vector<double> logs = reference::log_probabilities(in.logits + row * in.classes, in.classes);
    double total = 0;
    for (const double target : targets) total += target;
    for (Index i = 0; i < in.classes; ++i)
      dlogits[i] = convert<T>(loss.dlosses[row] * (std::exp(logs[i]) * total - targets[i]));
  }
}

}  // namespace sampan::detail
