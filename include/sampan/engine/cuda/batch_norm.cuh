// Batch norm on a GPU, channels-last. Training takes three launches in each direction: blocks sum stripes of rows, a
// team for each channel joins the stripes, and the third writes the result, with its clamp.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <sampan/engine/cuda/bands.cuh>
#include <sampan/engine/cuda/staged.hpp>
#include <sampan/engine/problems/normalization.hpp>

namespace sampan::detail {
namespace nvidia {

/// y before the clamp, for a band's channels. Both directions must find the same mask, so the fusion is explicit.
template <Floating T, int Width>
struct NormFormula {
  using C = Compute<T>;

  Pack<C, Width> mean;
  Pack<C, Width> scale;
  Pack<C, Width> bias;

  template <class Norm>
  SAMPAN_DEVICE NormFormula(const Norm& norm, const Band<Width>& band)
      : mean(band.read(norm.mean)), scale(band.read(norm.weight)), bias(band.read(norm.bias)) {
    const auto inverse_std = band.read(norm.inverse_std);
    SAMPAN_DEVICE_UNROLL
    for (int i = 0; i < Width; ++i) scale.values[i] *= inverse_std.values[i];
  }

  SAMPAN_DEVICE C centred(const Pack<T, Width>& x, int i) const { return convert<C>(x.values[i]) - mean.values[i]; }
  SAMPAN_DEVICE Lane<C> operator()(const Pack<T, Width>& x, int i) const {
    return std::fma(centred(x, i), scale.values[i], bias.values[i]);
  }
};

/// The statistics that need no sums: the running ones, or those of fewer than two rows.
template <Floating T>
struct FixedStatistics {
  BatchNormForward<T> norm;

  SAMPAN_DEVICE void operator()(Index channel) const {
    using C = Compute<T>;
    C mean = norm.running_mean[channel];
    C variance = norm.running_variance[channel];
    if (norm.training) {
      mean = norm.rows == 1 ? convert<C>(norm.x[channel]) : C{0};
      variance = is_finite(mean) ? C{0} : mean * C{0};
    }
    norm.mean[channel] = mean;
    norm.inverse_std[channel] = static_cast<C>(1 / std::sqrt(static_cast<double>(variance) + norm.epsilon));
  }
};

/// What the running statistics need of a batch, besides its mean.
template <class C>
struct BatchVariance {
  C* unbiased = nullptr;  ///< [channels]
  C* spoilt = nullptr;    ///< not zero if a channel is not finite. Threads that race for it store the same value
};

/// Sums the differences from the channel's first value, and their squares.
template <Floating T, int Width>
struct MeasureBand {
  using C = Compute<T>;

  const T* x;
  C* spoilt;

  SAMPAN_DEVICE void operator()(const Band<Width>& band, BandSums* sums) const {
    if (band.number == 0 && band.first == 0) *spoilt = 0;
    // Differences from the band's own first row stay small when the mean is large, so their squares do not cancel.
    const Pack<T, Width> pivot = band.load(x, band.start);
    Pack<C, Width> total{};
    Pack<C, Width> squares{};
    const auto add = [&](Index /*at*/, const Pack<T, Width>& pack) {
      SAMPAN_DEVICE_UNROLL
      for (int i = 0; i < Width; ++i) {
        const C difference = convert<C>(pack.values[i]) - convert<C>(pivot.values[i]);
        total.values[i] += difference;
        squares.values[i] += difference * difference;
      }
    };
    band.for_each_row([&](Index at) { return band.load(x, at); }, add);
    const Pack<T, Width> origin = band.load(x, band.first);
    SAMPAN_DEVICE_UNROLL
    for (int i = 0; i < Width; ++i) {
      const C mean = total.values[i] / static_cast<C>(band.rows);
      const double offset = convert<C>(pivot.values[i]) - convert<C>(origin.values[i]) + mean;
      sums[i] = {band.rows * offset, squares.values[i] - mean * total.values[i] + band.rows * offset * offset};
    }
  }
};

/// The variance is a difference of these two sums.
template <Floating T>
struct JoinMeasures : StripeSums {
  using C = Compute<T>;

  BatchNormForward<T> norm;
  BatchVariance<C> batch;
  double per_row = 1 / static_cast<double>(norm.rows);
  double per_row_but_one = 1 / static_cast<double>(norm.rows - 1);

  SAMPAN_DEVICE void store(Index channel, Value total) const {
    const double offset = total.first * per_row;
    const double squares = max(Lane<double>(total.second - offset * total.first), Lane<double>(0)).value;
    const auto unbiased = static_cast<C>(squares * per_row_but_one);
    norm.mean[channel] = static_cast<C>(convert<C>(norm.x[channel]) + offset);
    batch.unbiased[channel] = unbiased;
    if (!is_finite(unbiased)) *batch.spoilt = 1;
    // A variance that has overflowed gives NaN, where the formula would silently give the bias.
    norm.inverse_std[channel] = static_cast<C>(1 / std::sqrt(squares * per_row + norm.epsilon + unbiased * 0));
  }
};

template <Floating T, int Width>
struct NormalizeBand {
  using C = Compute<T>;

  BatchNormForward<T> norm;
  BatchVariance<C> batch;  ///< null if the running statistics stay

  SAMPAN_DEVICE void operator()(const Band<Width>& band) const {
    if (band.number == 0 && batch.spoilt != nullptr && *batch.spoilt == 0) move_running_statistics(band);
    const NormFormula<T, Width> formula(norm, band);
    const auto write = [&](Index at, const Pack<T, Width>& x) {
      Pack<T, Width> y{};
      SAMPAN_DEVICE_UNROLL
      for (int i = 0; i < Width; ++i) y.values[i] = convert<T>(norm.clamp(formula(x, i)).value);
      band.store(y, norm.y, at);
    };
    band.for_each_row([&](Index at) { return band.load(norm.x, at); }, write);
  }

  SAMPAN_DEVICE void move_running_statistics(const Band<Width>& band) const {
    const auto move = [this](C& running, double target) {
      running = static_cast<C>((1 - norm.momentum) * running + norm.momentum * target);
    };
    for (Index channel = band.first; channel < band.first + Width; ++channel) {
      move(norm.running_mean[channel], norm.mean[channel]);
      move(norm.running_variance[channel], batch.unbiased[channel]);
    }
    if (band.first == 0 && norm.batches != nullptr) ++*norm.batches;
  }
};

/// Both passes of backward over x and dy.
template <Floating T, int Width>
struct GradientRows {
  using C = Compute<T>;

  struct Row {
    Pack<T, Width> x;
    Pack<T, Width> dy;
  };

  BatchNormBackward<T> norm;

  template <class Use>
  SAMPAN_DEVICE void for_each_row(const Band<Width>& band, const Use& use) const {
    band.for_each_row([&](Index at) { return Row{band.load(norm.x, at), band.load(norm.dy, at)}; }, use);
  }

  /// The part of dy that passes the clamp.
  SAMPAN_DEVICE C passed(const NormFormula<T, Width>& formula, const Row& row, int i) const {
    return norm.clamp.backward(formula(row.x, i), Lane<C>(convert<C>(row.dy.values[i]))).value;
  }
};

/// Sums the gradient, and its product with x - mean.
template <Floating T, int Width>
struct SumBandGradients {
  GradientRows<T, Width> rows;

  SAMPAN_DEVICE void operator()(const Band<Width>& band, BandSums* sums) const {
    const NormFormula<T, Width> formula(rows.norm, band);
    Pack<Compute<T>, Width> total{};
    Pack<Compute<T>, Width> products{};
    rows.for_each_row(band, [&](Index /*at*/, const typename GradientRows<T, Width>::Row& row) {
      SAMPAN_DEVICE_UNROLL
      for (int i = 0; i < Width; ++i) {
        const Compute<T> gradient = rows.passed(formula, row, i);
        total.values[i] += gradient;
        products.values[i] += gradient * formula.centred(row.x, i);
      }
    });
    SAMPAN_DEVICE_UNROLL
    for (int i = 0; i < Width; ++i) sums[i] = {total.values[i], products.values[i]};
  }
};

template <Floating T>
struct JoinGradients : StripeSums {
  BatchNormBackward<T> norm;

  SAMPAN_DEVICE void store(Index channel, Value total) const {
    norm.dbias[channel] = static_cast<Compute<T>>(total.first);
    norm.dweight[channel] = static_cast<Compute<T>>(total.second * norm.inverse_std[channel]);
  }
};

/// dx, once dweight and dbias are known.
template <Floating T, int Width>
struct BandInputGradient {
  GradientRows<T, Width> rows;

  SAMPAN_DEVICE void operator()(const Band<Width>& band) const {
    using C = Compute<T>;
    const BatchNormBackward<T>& norm = rows.norm;
    const NormFormula<T, Width> formula(norm, band);
    // What reaches x through the batch's statistics is offset + slope * (x - mean).
    auto offset = band.read(norm.dbias);
    auto slope = band.read(norm.dweight);
    const auto inverse_std = band.read(norm.inverse_std);
    const C share = 1 / static_cast<C>(norm.rows);
    SAMPAN_DEVICE_UNROLL
    for (int i = 0; i < Width; ++i) {
      offset.values[i] *= share;
      slope.values[i] *= share * inverse_std.values[i];
    }
    rows.for_each_row(band, [&](Index at, const typename GradientRows<T, Width>::Row& row) {
      Pack<T, Width> dx{};
      SAMPAN_DEVICE_UNROLL
      for (int i = 0; i < Width; ++i) {
        C gradient = rows.passed(formula, row, i);
        if (norm.training) gradient -= offset.values[i] + slope.values[i] * formula.centred(row.x, i);
        dx.values[i] = convert<T>(gradient * formula.scale.values[i]);
      }
      band.store(dx, norm.dx, at);
    });
  }
};

/// For a layer without channels, which has no band to do it.
struct CountBatch {
  std::int64_t* batches;

  SAMPAN_DEVICE void operator()(Index /*thread*/) const { ++*batches; }
};

template <int Width, Floating T>
void run_batch_norm(Cuda device, const BatchNormForward<T>& norm) {
  const Banding<Width> banding(norm.rows, norm.channels);
  if (!norm.training || norm.rows < 2) {
    for_each_index(device, norm.channels, FixedStatistics<T>{norm});
    return for_each_band(device, banding, NormalizeBand<T, Width>{norm, {}});
  }
  const Scratch<Compute<T>> variances(norm.channels + 1, device.memory());
  const BatchVariance<Compute<T>> batch{variances.data(), variances.data() + norm.channels};
  sum_bands(device, banding, MeasureBand<T, Width>{norm.x, batch.spoilt}, JoinMeasures<T>{{}, norm, batch});
  for_each_band(device, banding, NormalizeBand<T, Width>{norm, batch});
}

template <int Width, Floating T>
void run_batch_norm(Cuda device, const BatchNormBackward<T>& norm) {
  const Banding<Width> banding(norm.rows, norm.channels);
  sum_bands(device, banding, SumBandGradients<T, Width>{{norm}}, JoinGradients<T>{{}, norm});
  if (norm.dx != nullptr) for_each_band(device, banding, BandInputGradient<T, Width>{{norm}});
}

template <Floating T, template <Floating> class Norm>
void run_in_widest_bands(Cuda device, const Norm<T>& norm) {
  // Eight 16-bit channels would take so many registers that too few threads fit.
  constexpr int width = std::min(4, Pack<T>::size);
  norm.channels % width == 0 ? run_batch_norm<width>(device, norm) : run_batch_norm<1>(device, norm);
}

}  // namespace nvidia

template <Floating T>
void launch(Cuda device, const BatchNormForward<T>& norm) {
  if (norm.channels == 0) {
    const bool counts = norm.training && norm.rows >= 2 && norm.batches != nullptr;
    return nvidia::for_each_index(device, counts ? 1 : 0, nvidia::CountBatch{norm.batches});
  }
  const nvidia::Staged<const T> x(device, norm.x, norm.rows * norm.channels);
  const nvidia::Staged<T> y(device, norm.y, norm.rows * norm.channels);
  BatchNormForward<T> aligned = norm;
  aligned.x = x.data();
  aligned.y = y.data();
  nvidia::run_in_widest_bands(device, aligned);
  y.commit();
}

template <Floating T>
void launch(Cuda device, const BatchNormBackward<T>& norm) {
  if (norm.channels == 0) return;
  const nvidia::Staged<const T> x(device, norm.x, norm.rows * norm.channels);
  const nvidia::Staged<const T> dy(device, norm.dy, norm.rows * norm.channels);
  const nvidia::Staged<T> dx(device, norm.dx, norm.rows * norm.channels);
  BatchNormBackward<T> aligned = norm;
  aligned.x = x.data();
  aligned.dy = dy.data();
  aligned.dx = dx.data();
  nvidia::run_in_widest_bands(device, aligned);
  dx.commit();
}

}  // namespace sampan::detail
