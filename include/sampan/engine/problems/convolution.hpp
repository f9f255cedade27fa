// Two-dimensional convolution (cross-correlation, as everywhere in deep learning).
#pragma once

#include <sampan/core/array.hpp>
#include <sampan/engine/lane.hpp>
#include <sampan/engine/problems/normalization.hpp>
#include <sampan/engine/problems/window.hpp>

namespace sampan::detail {

/// x is [batch, rows.input, columns.input, in_channels], y is [batch, rows.output(), columns.output(), out_channels],
/// and the weight is [out_channels, rows.taps, columns.taps, in_channels / groups]. Only the batch can be zero.
struct ConvGeometry {
  Index batch;
  SlidingAxis rows;
  SlidingAxis columns;
  Index in_channels;
  Index out_channels;
  Index groups = 1;

  Index input_size() const { return batch * rows.input * columns.input * in_channels; }
  Index output_pixels() const { return batch * rows.output() * columns.output(); }
  Index output_size() const { return output_pixels() * out_channels; }
  Index weight_size() const { return out_channels * rows.taps * columns.taps * (in_channels / groups); }

  friend bool operator==(const ConvGeometry&, const ConvGeometry&) = default;
};

/// y = clamp(conv(x, weight) * scale + shift). `shift` alone is a bias; with `scale`, a batch norm in eval mode.
template <Floating T>
struct ConvForward {
  ConvGeometry geometry;
  const T* x;
  const T* weight;
  const Compute<T>* scale = nullptr;  ///< [out_channels], optional
  const Compute<T>* shift = nullptr;  ///< [out_channels], optional
  Clamp clamp{};
  T* y;
  // Only the CPU takes these two.
  InputNorm<Compute<T>> input_norm{};
  const Compute<T>* packed = nullptr;  ///< optional: what ConvPack made of `weight`, under this instruction set
};

/// Puts a weight in the order in which the CPU's forward pass reads it. Only the channels and the taps of `geometry`
/// count.
template <Floating T>
struct ConvPack {
  ConvGeometry geometry;
  const T* weight;
  Array* packed;  ///< is allocated here
};

/// `conv`, then `norm` in training mode on its output (norm.x is conv.y). As one problem, a back end can take the
/// statistics while the output is still in cache.
template <Floating T>
struct ConvBatchNormForward {
  ConvForward<T> conv;
  BatchNormForward<T> norm;
};

template <Floating T>
struct ConvBackwardInput {
  ConvGeometry geometry;
  const T* dy;
  const T* weight;
  T* dx;
};

template <Floating T>
struct ConvBackwardWeight {
  ConvGeometry geometry;
  const T* x;
  const T* dy;
  Compute<T>* dweight;
  InputNorm<Compute<T>> input_norm{};  ///< only on the CPU
};

}  // namespace sampan::detail
