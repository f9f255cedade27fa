// Softmax and cross-entropy over the last axis. Logits of minus infinity have probability zero.
#pragma once

#include <cstdint>
#include <sampan/core/element.hpp>

namespace sampan::detail {

template <Floating T>
struct SoftmaxForward {
  Index rows;
  Index columns;
  bool logarithm;
  const T* x;  ///< [rows, columns]
  T* y;
};

template <Floating T>
struct SoftmaxBackward {
  Index rows;
  Index columns;
  bool logarithm;
  const T* y;
  const T* dy;
  T* dx;
};

/// With p = softmax(logits), w the class weights and s the smoothing, a row with label t has the loss
///   -(1 - s) w[t] log p[t] - s / classes * sum over c of w[c] log p[c]
/// and the weight w[t]. For a row whose label is `ignore_index`, loss, weight and gradient are zero, whatever its
/// logits. Any other label outside [0, classes) is a ValueError.
template <Floating T>
struct CrossEntropyInputs {
  Index rows;
  Index classes;
  std::int64_t ignore_index;
  double smoothing;
  const T* logits;                  ///< [rows, classes]
  const std::int64_t* labels;       ///< [rows]
  const Compute<T>* class_weights;  ///< [classes]; null means ones
};

template <Floating T>
struct CrossEntropyForward {
  CrossEntropyInputs<T> inputs;
  Compute<T>* losses;   ///< [rows]
  Compute<T>* weights;  ///< [rows]
};

template <Floating T>
struct CrossEntropyBackward {
  CrossEntropyInputs<T> inputs;
  const Compute<T>* dlosses;  ///< [rows]
  T* dlogits;
};

}  // namespace sampan::detail
