// Batch norm on the CPU. Both directions are one pass for the sums and one that writes, with the activation in them.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <sampan/core/device.hpp>
#include <sampan/engine/cpu/rows.hpp>
#include <sampan/engine/cpu/widened.hpp>
#include <sampan/engine/prebuilt.hpp>
#include <sampan/engine/problems/normalization.hpp>
#include <vector>

namespace sampan::detail {
namespace cpu {

/// The mean and the variance of each channel, over rows that arrive a few at a time. For one thread.
///
/// A block of rows is summed as differences from its first row, so a large mean costs no precision. Blocks are then
/// joined in double.
template <class C>
class Moments {
 public:
  explicit Moments(Index channels) : channels_(channels), state_(std::make_unique<State>(channels)) {}

  /// Takes in `rows` rows of `channels` values, which begin `row_stride` apart.
  SAMPAN_NOINLINE void add(const C* x, Index rows, Index row_stride) {
    const Index stride = round_up(channels_, widest_lanes);
    const BlockSums<C> sums{state_->block.data(), state_->block.data() + stride};
    for (Index first = 0; first < rows; first += block_rows) {
      const Index count = std::min(block_rows, rows - first);
      const C* const block = x + first * row_stride;
      std::fill_n(sums.first, 2 * stride, C{0});
      sum_differences(block, count, row_stride, channels_, sums);
      const double per_row = 1.0 / static_cast<double>(count);
      join(count, [&](Index channel) {
        if (!is_finite(sums.second[channel])) {
          const WideMoments wide(block + channel, count, row_stride);
          return Channel{static_cast<double>(wide.mean), static_cast<double>(wide.squares)};
        }
        const double sum = sums.first[channel];
        return Channel{block[channel] + sum * per_row, std::max(sums.second[channel] - sum * sum * per_row, 0.0)};
      });
    }
  }

  /// Takes in the rows that `other` has seen.
  void merge(const Moments& other) {
    if (other.rows_ > 0) join(other.rows_, [&](Index channel) { return other.state_->channels[channel]; });
  }

  Index rows() const { return rows_; }
  /// Zero if there are no rows.
  double mean(Index channel) const { return state_->channels[channel].mean; }
  /// Biased. Zero if there are no rows.
  double variance(Index channel) const {
    return state_->channels[channel].squares / static_cast<double>(std::max<Index>(rows_, 1));
  }

 private:
  struct Channel {
    double mean;
    double squares;  ///< of the differences from the mean
  };

  struct State {
    explicit State(Index count) : channels(count), block(2 * round_up(count, widest_lanes)) {
      std::fill_n(channels.data(), count, Channel{0, 0});
    }
    Scratch<Channel> channels;
    Scratch<C> block;
  };

  static void sum_differences(const C* x, Index rows, Index row_stride, Index channels, BlockSums<C> sums) {
    with_lanes<C>([=]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
      for_each_band<L>({0, rows}, channels, [=](auto run, Range band) SAMPAN_INLINE_LAMBDA {
        const L pivot = run.load(x);
        L sum = 0;
        L squares = 0;
        for (Index row = band.begin; row < band.end; ++row) {
          const L difference = run.load(x + row * row_stride) - pivot;
          sum += difference;
          squares = fma(difference, difference, squares);
        }
        sums.add(run.start, sum, squares);
      });
    });
  }

  template <class OtherChannel>
  void join(Index other_rows, const OtherChannel& other_channel) {
    const double share = static_cast<double>(other_rows) / static_cast<double>(rows_ + other_rows);
    const double cross_weight = static_cast<double>(rows_) * share;
    Channel* const channels = state_->channels.data();
    for (Index channel = 0; channel < channels_; ++channel) {
      const Channel other = other_channel(channel);
      const double gap = other.mean - channels[channel].mean;
      channels[channel].mean += gap * share;
      channels[channel].squares += other.squares + gap * cross_weight * gap;
    }
    rows_ += other_rows;
  }

  Index channels_;
  Index rows_ = 0;
  std::unique_ptr<State> state_;
};

template <class C>
Moments<C> moments_of(const C* x, Index rows, Index channels) {
  const int parts = part_count(rows, channels);
  std::vector<Moments<C>> shares;
  shares.reserve(static_cast<std::size_t>(parts));
  for (int part = 0; part < parts; ++part) shares.emplace_back(channels);
  parallel_parts(parts, [&](int part) {
    const Range share = share_of(rows, part, parts);
    shares[static_cast<std::size_t>(part)].add(x + share.begin * channels, share.size(), channels);
  });
  for (std::size_t part = 1; part < shares.size(); ++part) shares[0].merge(shares[part]);
  return std::move(shares[0]);
}

/// The map from x to y, once the statistics are known.
template <class C>
struct ChannelMap {
  Index channels;
  const C* mean;
  const C* inverse_std;
  const C* weight;
  const C* bias;
  Clamp clamp;
};

/// One register of a ChannelMap. Backward must find the clamp's mask with the very same arithmetic as forward.
template <class L>
struct ChannelLanes {
  L mean;
  L scale;
  L bias;

  template <class Run>
  SAMPAN_INLINE ChannelLanes(const ChannelMap<typename L::Value>& map, Run run)
      : mean(run.load(map.mean)), scale(run.load(map.inverse_std) * run.load(map.weight)), bias(run.load(map.bias)) {}

  SAMPAN_INLINE L before_clamp(const L& centred) const { return fma(centred, scale, bias); }
};

template <class C>
void normalize_rows(const ChannelMap<C>& shared_map, Range rows, const C* x, C* y) {
  with_lanes<C>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    // Local copies, which the stores cannot alias, stay in registers.
    const ChannelMap<C> map = shared_map;
    for_each_band<L>(rows, map.channels, [map, x, y](auto run, Range band) SAMPAN_INLINE_LAMBDA {
      const ChannelLanes<L> lanes(map, run);
      for (Index at = band.begin * map.channels; at < band.end * map.channels; at += map.channels) {
        run.store(y + at, map.clamp(lanes.before_clamp(run.load(x + at) - lanes.mean)));
      }
    });
  });
}

template <Floating T>
void update_running_statistics(const BatchNormForward<T>& norm, const Moments<Compute<T>>& moments) {
  using C = Compute<T>;
  if (norm.rows < 2) return;
  const double unbias = static_cast<double>(norm.rows) / static_cast<double>(norm.rows - 1);
  for (Index channel = 0; channel < norm.channels; ++channel) {
    if (!is_finite(norm.mean[channel]) || !is_finite(static_cast<C>(moments.variance(channel) * unbias))) return;
  }
  const auto move = [&](C& running, double target) {
    running = static_cast<C>((1 - norm.momentum) * running + norm.momentum * target);
  };
  for (Index channel = 0; channel < norm.channels; ++channel) {
    move(norm.running_mean[channel], moments.mean(channel));
    move(norm.running_variance[channel], moments.variance(channel) * unbias);
  }
  if (norm.batches != nullptr) ++*norm.batches;
}

/// `x` is `norm.x`, widened. `moments` is null outside training.
template <Floating T>
void normalize(const BatchNormForward<T>& norm, const Compute<T>* x, const Moments<Compute<T>>* moments) {
  using C = Compute<T>;
  const WideOutput<T> y(norm.y, norm.rows * norm.channels);  // can fail, so it comes before any change
  for (Index channel = 0; channel < norm.channels; ++channel) {
    const double variance = moments != nullptr ? moments->variance(channel) : norm.running_variance[channel];
    norm.mean[channel] = moments != nullptr ? static_cast<C>(moments->mean(channel)) : norm.running_mean[channel];
    norm.inverse_std[channel] = static_cast<C>(1 / std::sqrt(variance + norm.epsilon));
  }
  if (moments != nullptr) update_running_statistics(norm, *moments);
  if (norm.y == nullptr) return;

  const ChannelMap<C> map{norm.channels, norm.mean, norm.inverse_std, norm.weight, norm.bias, norm.clamp};
  parallel_for(norm.rows, norm.channels, [&](Range rows) { normalize_rows(map, rows, x, y.data()); });
  y.commit();
}

/// All of `norm` that comes after its statistics. In training, `moments` has seen each row of `norm.x` once.
template <Floating T>
void normalize_with(const BatchNormForward<T>& norm, const Moments<Compute<T>>& moments) {
  const WideInput<T> x(norm.x, norm.rows * norm.channels);
  normalize(norm, x.data(), norm.training ? &moments : nullptr);
}

/// Sums the gradient that passes the clamp, and its product with x - mean.
template <class C>
void sum_norm_gradients(const ChannelMap<C>& shared_map, Range rows, const C* x, const C* dy, BlockSums<C> sums) {
  with_lanes<C>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    const ChannelMap<C> map = shared_map;
    const auto add = [map, x, dy, sums](auto run, Range band) SAMPAN_INLINE_LAMBDA {
      const ChannelLanes<L> lanes(map, run);
      L sum = 0;
      L products = 0;
      for (Index at = band.begin * map.channels; at < band.end * map.channels; at += map.channels) {
        const L centred = run.load(x + at) - lanes.mean;
        const L gradient = map.clamp.backward(lanes.before_clamp(centred), run.load(dy + at));
        sum += gradient;
        products = fma(gradient, centred, products);
      }
      sums.add(run.start, sum, products);
    };
    for_each_band<L>(rows, map.channels, add, x, dy);
  });
}

/// dx = scale * (gradient - offset - slope * (x - mean)). Outside training `offsets` is null, and both terms drop.
template <class C>
void norm_input_gradients(const ChannelMap<C>& shared_map, Range rows, const C* x, const C* dy, const C* offsets,
                          const C* slopes, C* dx) {
  with_lanes<C>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    const ChannelMap<C> map = shared_map;
    const auto write = [map, x, dy, offsets, slopes, dx](auto run, Range band) SAMPAN_INLINE_LAMBDA {
      const ChannelLanes<L> lanes(map, run);
      const L offset = offsets != nullptr ? run.load(offsets) : L(0);
      const L slope = offsets != nullptr ? run.load(slopes) : L(0);
      for (Index at = band.begin * map.channels; at < band.end * map.channels; at += map.channels) {
        const L centred = run.load(x + at) - lanes.mean;
        L gradient = map.clamp.backward(lanes.before_clamp(centred), run.load(dy + at));
        if (offsets != nullptr) gradient -= fma(slope, centred, offset);
        run.store(dx + at, gradient * lanes.scale);
      }
    };
    for_each_band<L>(rows, map.channels, write, x, dy, dx);
  });
}

/// Writes the gradients of the weight and the bias, and holds the terms of norm_input_gradients.
template <class C>
class NormSlopes {
 public:
  /// `norm.dy` is the gradient of `rows` rows, whose input was `x`. That of any other rows is zero.
  SAMPAN_NOINLINE NormSlopes(const BatchNormBackward<C>& norm, Index rows, const C* x)
      : map{norm.channels, norm.mean, norm.inverse_std, norm.weight, norm.bias, norm.clamp},
        training_(norm.training),
        terms_(2 * norm.channels) {
    const Index channels = norm.channels;
    const ColumnSums<C> sums(rows, channels, channels,
                             [&](Range some, BlockSums<C> block) { sum_norm_gradients(map, some, x, norm.dy, block); });
    const double per_row = 1.0 / static_cast<double>(std::max<Index>(norm.rows, 1));
    for (Index channel = 0; channel < channels; ++channel) {
      const double dweight = sums.second(channel) * norm.inverse_std[channel];
      norm.dweight[channel] = static_cast<C>(dweight);
      norm.dbias[channel] = static_cast<C>(sums.first(channel));
      terms_[channel] = static_cast<C>(sums.first(channel) * per_row);
      terms_[channels + channel] = static_cast<C>(dweight * norm.inverse_std[channel] * per_row);
    }
  }

  const C* offsets() const { return training_ ? terms_.data() : nullptr; }
  const C* slopes() const { return terms_.data() + map.channels; }

  const ChannelMap<C> map;

 private:
  bool training_;
  Scratch<C> terms_;
};

template <class C>
void batch_norm_backward(const BatchNormBackward<C>& norm) {
  const Index channels = norm.channels;
  const NormSlopes<C> terms(norm, norm.rows, norm.x);
  if (norm.dx == nullptr) return;
  parallel_for(norm.rows, channels, [&](Range rows) {
    // Last rows first: those are what the sums left in the cache, and the next kernel starts where this one ends.
    const Index step = round_up(divide_up(65536, std::max<Index>(channels, 1)), band_rows);
    for (Index end = rows.end; end > rows.begin; end -= step) {
      norm_input_gradients<C>(terms.map, {std::max(end - step, rows.begin), end}, norm.x, norm.dy, terms.offsets(),
                              terms.slopes(), norm.dx);
    }
  });
}

}  // namespace cpu

template <Floating T>
void launch(Cpu /*device*/, const BatchNormForward<T>& norm) {
  const cpu::WideInput<T> x(norm.x, norm.rows * norm.channels);
  if (!norm.training) return cpu::normalize(norm, x.data(), nullptr);
  const cpu::Moments<Compute<T>> moments = cpu::moments_of(x.data(), norm.rows, norm.channels);
  cpu::normalize(norm, x.data(), &moments);
}

template <Floating T>
void launch(Cpu /*device*/, const BatchNormBackward<T>& norm) {
  const Index size = norm.rows * norm.channels;
  const cpu::WideInput<T> x(norm.x, size);
  const cpu::WideInput<T> dy(norm.dy, size);
  const cpu::WideOutput<T> dx(norm.dx, size);
  cpu::batch_norm_backward<Compute<T>>({norm.rows, norm.channels, norm.training, x.data(), dy.data(), norm.weight,
                                        norm.bias, norm.mean, norm.inverse_std, norm.clamp, dx.data(), norm.dweight,
                                        norm.dbias});
  dx.commit();
}

SAMPAN_PREBUILT_KERNEL(BatchNormForward);
SAMPAN_PREBUILT_KERNEL(BatchNormBackward);

}  // namespace sampan::detail
