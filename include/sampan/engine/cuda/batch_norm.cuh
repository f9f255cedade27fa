// Batch norm on a GPU. Training on two rows or more is cuDNN's. Plain kernels add what cuDNN lacks: the clamp, the
// guard on the running statistics, gradients under fixed statistics, and whatever is too large for it or that it
// refuses.
#pragma once

#include <algorithm>
#include <cmath>
#include <sampan/engine/cuda/cudnn.hpp>
#include <sampan/engine/cuda/epilogue.cuh>
#include <sampan/engine/cuda/reduce.cuh>
#include <sampan/engine/cuda/staged.cuh>
#include <sampan/engine/problems/normalization.hpp>

namespace sampan::detail {
namespace nvidia {

/// What cuDNN is given for `T`. Its batch norm cannot be relied on to take bfloat16 on every GPU.
template <Floating T>
using NormElement = std::conditional_t<std::same_as<T, bfloat16>, float, T>;

/// y before the clamp, of a forward or a backward problem. Both must find the same mask, so the fusion is explicit.
template <class Norm>
SAMPAN_HD auto before_clamp(const Norm& norm, Index at, Index channel) {
  using C = std::remove_cvref_t<decltype(*norm.mean)>;
  return Lane<C>(std::fma(convert<C>(norm.x[at]) - norm.mean[channel], norm.inverse_std[channel] * norm.weight[channel],
                          norm.bias[channel]));
}

/// The part of dy that passes the clamp.
template <Floating T>
SAMPAN_HD Compute<T> passed_gradient(const BatchNormBackward<T>& norm, Index at, Index channel) {
  const Lane<Compute<T>> dy = convert<Compute<T>>(norm.dy[at]);
  return norm.clamp.backward(before_clamp(norm, at, channel), dy).value;
}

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

template <Floating T>
struct NormalizeElement {
  BatchNormForward<T> norm;

  SAMPAN_DEVICE void operator()(Index at) const {
    norm.y[at] = convert<T>(norm.clamp(before_clamp(norm, at, channel_at(at, norm.channels))).value);
  }
};

template <class C>
struct FindSpoiltStatistics {
  const C* values;
  C* found;  ///< zero at first. Threads that race for it store the same value

  SAMPAN_DEVICE void operator()(Index at) const {
    if (!is_finite(values[at])) *found = 1;
  }
};

/// A thread for each channel, and one more for the counter.
template <Floating T>
struct MoveRunningStatistics {
  BatchNormForward<T> norm;
  const Compute<T>* unbiased_variance;
  const Compute<T>* spoilt;

  SAMPAN_DEVICE void operator()(Index channel) const {
    if (norm.channels > 0 && *spoilt != 0) {
      if (channel < norm.channels && !is_finite(unbiased_variance[channel])) mark_overflow(channel);
      return;
    }
    if (channel < norm.channels) {
      move(norm.running_mean[channel], norm.mean[channel]);
      move(norm.running_variance[channel], unbiased_variance[channel]);
    } else if (norm.batches != nullptr) {
      ++*norm.batches;
    }
  }
  /// A variance that has overflowed would silently give the bias. This makes it NaN.
  SAMPAN_DEVICE void mark_overflow(Index channel) const {
    const Compute<T> nan = unbiased_variance[channel] * 0;
    norm.inverse_std[channel] = nan;
    for (Index row = 0; row < norm.rows; ++row) norm.y[row * norm.channels + channel] = convert<T>(nan);
  }
  SAMPAN_HD void move(Compute<T>& running, double target) const {
    running = static_cast<Compute<T>>((1 - norm.momentum) * running + norm.momentum * target);
  }
};

template <Floating T>
struct ChannelMean : Summing<double> {
  BatchNormForward<T> norm;

  SAMPAN_DEVICE double load(Index /*outer*/, Index row, Index channel) const {
    return convert<Compute<T>>(norm.x[row * norm.channels + channel]);
  }
  SAMPAN_DEVICE void store(Index channel, double sum) const {
    norm.mean[channel] = static_cast<Compute<T>>(sum / static_cast<double>(norm.rows));
  }
};

/// A second pass, around the mean: a difference of sums would cancel.
template <Floating T>
struct ChannelVariance : Summing<double> {
  BatchNormForward<T> norm;
  Compute<T>* unbiased_variance;

  SAMPAN_DEVICE double load(Index /*outer*/, Index row, Index channel) const {
    const double deviation = convert<Compute<T>>(norm.x[row * norm.channels + channel]) - norm.mean[channel];
    return deviation * deviation;
  }
  SAMPAN_DEVICE void store(Index channel, double sum) const {
    const auto rows = static_cast<double>(norm.rows);
    norm.inverse_std[channel] = static_cast<Compute<T>>(1 / std::sqrt(sum / rows + norm.epsilon));
    unbiased_variance[channel] = static_cast<Compute<T>>(sum / (rows - 1));
  }
};

/// Writes the batch's statistics, and y unless it is clamped. False if cuDNN cannot take the problem.
/// cuDNN would update running statistics whatever the batch holds. It gets two aligned arrays of zeros and a momentum
/// of one instead, which leaves the batch's mean and unbiased variance there.
template <Floating T>
bool train_norm_with_cudnn(Cuda device, const BatchNormForward<T>& norm, Compute<T>* batch_mean,
                           Compute<T>* unbiased_variance) {
  using C = Compute<T>;
  using E = NormElement<T>;
  const Gpu::Turn turn(device.memory());
  const Cudnn& cudnn = device.memory().library<Cudnn>();
  const Index count = norm.rows * norm.channels;
  if (count > cudnn.element_limit) return false;
  const NormDescriptors of(norm.rows, norm.channels, cudnn_type<E>);
  const Staged<E, const T> x(device, norm.x, count);
  const Staged<E, T> y(device, norm.y, count);
  const Staged<C, const C> weight(device, norm.weight, norm.channels);
  const Staged<C, const C> bias(device, norm.bias, norm.channels);
  const Staged<C, C> mean(device, norm.mean, norm.channels);
  const Staged<C, C> inverse_std(device, norm.inverse_std, norm.channels);
  const C one = 1;
  const C zero = 0;
  const cudnnStatus_t status = cudnnBatchNormalizationForwardTraining(
      cudnn.handle(), NormDescriptors::mode, &one, &zero, of.x.get(), x.data(), of.x.get(), y.data(),
      of.per_channel.get(), weight.data(), bias.data(), 1.0, batch_mean, unbiased_variance, norm.epsilon, mean.data(),
      inverse_std.data());
  if (!supported(status, "cudnnBatchNormalizationForwardTraining")) return false;
  mean.commit();
  inverse_std.commit();
  if (norm.clamp.is_identity()) y.commit();
  return true;
}

template <Floating T>
void train_norm(Cuda device, const BatchNormForward<T>& norm) {
  using C = Compute<T>;
  Gpu& gpu = device.memory();
  const Index padded = round_up(norm.channels, 4);
  const Scratch<C> batch(2 * padded + 1, gpu);
  gpu.zero(batch.data(), static_cast<std::size_t>(2 * padded + 1) * sizeof(C));
  C* const variance = batch.data() + padded;
  C* const spoilt = variance + padded;
  const bool by_cudnn = train_norm_with_cudnn(device, norm, batch.data(), variance);
  if (!by_cudnn) {
    // A mean that is not finite shows in the variance too.
    reduce_values(device, 1, norm.rows, norm.channels, ChannelMean<T>{{}, norm});
    reduce_values(device, 1, norm.rows, norm.channels, ChannelVariance<T>{{}, norm, variance});
  }
  for_each_index(device, 2 * padded, FindSpoiltStatistics<C>{batch.data(), spoilt});
  for_each_index(device, norm.channels + 1, MoveRunningStatistics<T>{norm, variance, spoilt});
  if (by_cudnn && norm.clamp.is_identity()) return;
  // From x again: that costs no more than clamping cuDNN's y, and rounds as backward will.
  for_each_index(device, norm.rows * norm.channels, NormalizeElement<T>{norm});
}

template <Floating T>
struct MaskGradient {
  BatchNormBackward<T> norm;
  NormElement<T>* passed;

  SAMPAN_DEVICE void operator()(Index at) const {
    passed[at] = convert<NormElement<T>>(passed_gradient(norm, at, channel_at(at, norm.channels)));
  }
};

/// False, with nothing written, if cuDNN cannot take the problem.
template <Floating T>
bool differentiate_norm_with_cudnn(Cuda device, const BatchNormBackward<T>& norm) {
  using C = Compute<T>;
  using E = NormElement<T>;
  Gpu& gpu = device.memory();
  const Gpu::Turn turn(gpu);
  const Cudnn& cudnn = gpu.library<Cudnn>();
  const Index count = norm.rows * norm.channels;
  if (count > cudnn.element_limit) return false;
  const NormDescriptors of(norm.rows, norm.channels, cudnn_type<E>);
  const Staged<E, const T> x(device, norm.x, count);
  const Staged<E, T> dx(device, norm.dx, count);
  const Staged<C, const C> weight(device, norm.weight, norm.channels);
  const Staged<C, const C> mean(device, norm.mean, norm.channels);
  const Staged<C, const C> inverse_std(device, norm.inverse_std, norm.channels);
  const Staged<C, C> dweight(device, norm.dweight, norm.channels);
  const Staged<C, C> dbias(device, norm.dbias, norm.channels);
  const auto differentiate = [&](const E* dy) {
    const C one = 1;
    const C zero = 0;
    const cudnnStatus_t status = cudnnBatchNormalizationBackward(
        cudnn.handle(), NormDescriptors::mode, &one, &zero, &one, &zero, of.x.get(), x.data(), of.x.get(), dy,
        of.x.get(), dx.data(), of.per_channel.get(), weight.data(), dweight.data(), dbias.data(), norm.epsilon,
        mean.data(), inverse_std.data());
    if (!supported(status, "cudnnBatchNormalizationBackward")) return false;
    dx.commit();
    dweight.commit();
    dbias.commit();
    return true;
  };
  // cuDNN does not promise to work in place.
  if (norm.clamp.is_identity() && norm.dx != norm.dy) {
    return differentiate(Staged<E, const T>(device, norm.dy, count).data());
  }
  const Scratch<E> passed(count, gpu);
  for_each_index(device, count, MaskGradient<T>{norm, passed.data()});
  return differentiate(passed.data());
}

/// One channel's sums over every `bands`-th row.
template <class C>
struct NormSums {
  C gradient;
  C product;  ///< of the gradient and x - mean
};

template <Floating T>
struct SumNormBand {
  BatchNormBackward<T> norm;
  Index bands;
  NormSums<Compute<T>>* sums;  ///< [bands, channels]

  SAMPAN_DEVICE void operator()(Index first) const {
    using C = Compute<T>;
    const Index channel = channel_at(first, norm.channels);
    NormSums<C> sum{0, 0};
    for (Index at = first; at < norm.rows * norm.channels; at += bands * norm.channels) {
      const C gradient = passed_gradient(norm, at, channel);
      sum.gradient += gradient;
      sum.product += gradient * (convert<C>(norm.x[at]) - norm.mean[channel]);
    }
    sums[first] = sum;
  }
};

template <Floating T>
struct JoinNormBands : SumNormBand<T> {
  SAMPAN_DEVICE void operator()(Index channel) const {
    double gradient = 0;
    double product = 0;
    for (Index band = 0; band < this->bands; ++band) {
      gradient += this->sums[band * this->norm.channels + channel].gradient;
      product += this->sums[band * this->norm.channels + channel].product;
    }
    this->norm.dbias[channel] = static_cast<Compute<T>>(gradient);
    this->norm.dweight[channel] = static_cast<Compute<T>>(product * this->norm.inverse_std[channel]);
  }
};

/// dx, once dweight and dbias are known.
template <Floating T>
struct NormInputGradient {
  BatchNormBackward<T> norm;

  SAMPAN_DEVICE void operator()(Index at) const {
    using C = Compute<T>;
    const Index channel = channel_at(at, norm.channels);
    C gradient = passed_gradient(norm, at, channel);
    if (norm.training) {
      const C normal = (convert<C>(norm.x[at]) - norm.mean[channel]) * norm.inverse_std[channel];
      gradient -= (norm.dbias[channel] + normal * norm.dweight[channel]) / static_cast<C>(norm.rows);
    }
    norm.dx[at] = convert<T>(gradient * norm.weight[channel] * norm.inverse_std[channel]);
  }
};

}  // namespace nvidia

template <Floating T>
void launch(Cuda device, const BatchNormForward<T>& norm) {
  if (norm.training && norm.rows >= 2) {
    if (norm.channels > 0) return nvidia::train_norm(device, norm);
    return nvidia::for_each_index(device, 1, nvidia::MoveRunningStatistics<T>{norm, nullptr, nullptr});
  }
  nvidia::for_each_index(device, norm.channels, nvidia::FixedStatistics<T>{norm});
  nvidia::for_each_index(device, norm.rows * norm.channels, nvidia::NormalizeElement<T>{norm});
}

template <Floating T>
void launch(Cuda device, const BatchNormBackward<T>& norm) {
  if (norm.channels == 0) return;
  const bool suits_cudnn = norm.training && norm.rows >= 2 && norm.dx != nullptr;
  if (suits_cudnn && nvidia::differentiate_norm_with_cudnn(device, norm)) return;
  const Index bands = std::clamp<Index>(divide_up(norm.rows, 32), 1, 1024);
  const Scratch<nvidia::NormSums<Compute<T>>> sums(bands * norm.channels, device.memory());
  const nvidia::SumNormBand<T> sum{norm, bands, sums.data()};
  nvidia::for_each_index(device, bands * norm.channels, sum);
  nvidia::for_each_index(device, norm.channels, nvidia::JoinNormBands<T>{sum});
  if (norm.dx != nullptr) nvidia::for_each_index(device, norm.rows * norm.channels, nvidia::NormInputGradient<T>{norm});
}

}  // namespace sampan::detail
