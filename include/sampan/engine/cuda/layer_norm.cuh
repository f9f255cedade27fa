// Layer norm on a GPU: reductions for the statistics, then a thread for each element.
#pragma once

#include <cmath>
#include <sampan/engine/cuda/reduce.cuh>
#include <sampan/engine/problems/normalization.hpp>

namespace sampan::detail {
namespace nvidia {

/// Sums differences from the row's first value, which keeps the precision when the mean is large.
template <class T, class C = Compute<T>>
struct FindRowMean : Summing<C> {
  LayerNormForward<T> norm;

  SAMPAN_DEVICE C pivot(Index row) const { return convert<C>(norm.x[row * norm.columns]); }

  SAMPAN_DEVICE C load(Index row, Index column, Index /*inner*/) const {
    return convert<C>(norm.x[row * norm.columns + column]) - pivot(row);
  }
  SAMPAN_DEVICE void store(Index row, C sum) const {
    norm.mean[row] = norm.columns > 0 ? pivot(row) + sum / static_cast<C>(norm.columns) : C{0};
  }
};

template <class T, class C = Compute<T>>
struct FindRowInverseStd : Summing<C> {
  LayerNormForward<T> norm;

  SAMPAN_DEVICE C load(Index row, Index column, Index /*inner*/) const {
    const C centred = convert<C>(norm.x[row * norm.columns + column]) - norm.mean[row];
    return centred * centred;
  }
  SAMPAN_DEVICE void store(Index row, C squares) const {
    const C variance = norm.columns > 0 ? squares / static_cast<C>(norm.columns) : C{0};
    // Squares that overflow give NaN, where the formula would silently give a row of zeros.
    norm.inverse_std[row] = 1 / std::sqrt(variance + variance * 0 + static_cast<C>(norm.epsilon));
  }
};

/// (x - mean) * inverse_std, for either direction's problem.
template <class Norm>
SAMPAN_DEVICE auto row_normalized(const Norm& norm, Index row, Index column) {
  const auto mean = norm.mean[row];
  return (static_cast<decltype(mean)>(norm.x[row * norm.columns + column]) - mean) * norm.inverse_std[row];
}

template <class T, class C = Compute<T>>
struct LayerNormElement {
  LayerNormForward<T> norm;

  SAMPAN_DEVICE void operator()(Index at) const {
    const Index column = at % norm.columns;
    const C bias = norm.bias != nullptr ? norm.bias[column] : C{0};
    norm.y[at] = convert<T>(row_normalized(norm, at / norm.columns, column) * norm.weight[column] + bias);
  }
};

/// Over the rows, for each column.
template <class T, class C = Compute<T>>
struct SumLayerNormParameterGradients : SummingPairs<C> {
  using Value = typename SummingPairs<C>::Value;

  LayerNormBackward<T> norm;

  SAMPAN_DEVICE Value load(Index /*outer*/, Index row, Index column) const {
    const C dy = convert<C>(norm.dy[row * norm.columns + column]);
    return {dy * row_normalized(norm, row, column), dy};
  }
  SAMPAN_DEVICE void store(Index column, Value sums) const {
    norm.dweight[column] = sums.first;
    if (norm.dbias != nullptr) norm.dbias[column] = sums.second;
  }
};

/// What reaches x through a row's statistics is offset + slope * (the normalized x).
template <class C>
struct RowCorrection {
  C offset;
  C slope;
};

template <class T, class C = Compute<T>>
struct FindRowCorrection : SummingPairs<C> {
  using Value = typename SummingPairs<C>::Value;

  LayerNormBackward<T> norm;
  RowCorrection<C>* corrections;

  SAMPAN_DEVICE Value load(Index row, Index column, Index /*inner*/) const {
    const C weighted = convert<C>(norm.dy[row * norm.columns + column]) * norm.weight[column];
    return {weighted, weighted * row_normalized(norm, row, column)};
  }
  SAMPAN_DEVICE void store(Index row, Value sums) const {
    const auto count = static_cast<C>(norm.columns);
    corrections[row] = {sums.first / count, sums.second / count};
  }
};

template <class T, class C = Compute<T>>
struct LayerNormGradientElement {
  LayerNormBackward<T> norm;
  const RowCorrection<C>* corrections;

  SAMPAN_DEVICE void operator()(Index at) const {
    const Index row = at / norm.columns;
    const Index column = at % norm.columns;
    const C correction = corrections[row].offset + corrections[row].slope * row_normalized(norm, row, column);
    norm.dx[at] = convert<T>((convert<C>(norm.dy[at]) * norm.weight[column] - correction) * norm.inverse_std[row]);
  }
};

}  // namespace nvidia

template <Floating T>
void launch(Cuda device, const LayerNormForward<T>& norm) {
  nvidia::reduce_values(device, norm.rows, norm.columns, 1, nvidia::FindRowMean<T>{{}, norm});
  nvidia::reduce_values(device, norm.rows, norm.columns, 1, nvidia::FindRowInverseStd<T>{{}, norm});
  nvidia::for_each_index(device, norm.rows * norm.columns, nvidia::LayerNormElement<T>{norm});
}

template <Floating T>
void launch(Cuda device, const LayerNormBackward<T>& norm) {
  nvidia::reduce_values(device, 1, norm.rows, norm.columns, nvidia::SumLayerNormParameterGradients<T>{{}, norm});
  const Index size = norm.rows * norm.columns;
  if (norm.dx == nullptr || size == 0) return;
  const Scratch<nvidia::RowCorrection<Compute<T>>> corrections(norm.rows, device.memory());
  nvidia::reduce_values(device, norm.rows, norm.columns, 1, nvidia::FindRowCorrection<T>{{}, norm, corrections.data()});
  nvidia::for_each_index(device, size, nvidia::LayerNormGradientElement<T>{norm, corrections.data()});
}

}  // namespace sampan::detail
