// Batch norm on the CPU. Both directions are one pass for the sums and one that writes, with the activation in them.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <sampan/core/device.hpp>
#include <sampan/engine/cpu/input_norm.hpp>
#include <sampan/engine/cpu/rows.hpp>
#include <sampan/engine/prebuilt.hpp>
#include <sampan/engine/problems/normalization.hpp>
#include <utility>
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
  template <class T>
  SAMPAN_NOINLINE void add(const T* x, Index rows, Index row_stride) {
    const Index stride = round_up(channels_, widest_lanes);
    const BlockSums<C> sums{state_->block.data(), state_->block.data() + stride};
    for (Index first = 0; first < rows; first += block_rows) {
      const Index count = std::min(block_rows, rows - first);
      const T* const block = x + first * row_stride;
      std::fill_n(sums.first, 2 * stride, C{0});
      sum_differences(block, count, row_stride, channels_, sums);
      const double per_row = 1.0 / static_cast<double>(count);
      join(count, [&](Index channel) {
        if (!is_finite(sums.second[channel])) {
          const WideMoments wide(block + channel, count, row_stride);
          return Channel{static_cast<double>(wide.mean), static_cast<double>(wide.squares)};
        }
        const double sum = sums.first[channel];
        return Channel{static_cast<C>(block[channel]) + sum * per_row,
                       std::max(sums.second[channel] - sum * sum * per_row, 0.0)};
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

  template <class T>
  static void sum_differences(const T* x, Index rows, Index row_stride, Index channels, BlockSums<C> sums) {
    with_lanes<C>([=]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
      for_each_band<L>({0, rows}, channels, [=](auto run, Range band) SAMPAN_INLINE_LAMBDA {
        const L pivot = load(run, x);
        L sum = 0;
        L squares = 0;
        for (Index row = band.begin; row < band.end; ++row) {
          const L difference = load(run, x + row * row_stride) - pivot;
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

/// A Moments for each thread.
template <class C>
class SharedMoments {
 public:
  SharedMoments(Index channels, int parts) {
    shares_.reserve(static_cast<std::size_t>(parts));
    for (int part = 0; part < parts; ++part) shares_.emplace_back(channels);
  }

  Moments<C>& operator[](int part) { return shares_[static_cast<std::size_t>(part)]; }
  /// Call it once.
  const Moments<C>& merged() {
    for (std::size_t part = 1; part < shares_.size(); ++part) shares_[0].merge(shares_[part]);
    return shares_[0];
  }

 private:
  std::vector<Moments<C>> shares_;
};

/// The map from x to y of a forward or backward problem whose statistics are known. `terms` is [3, channels].
template <class Problem, class C>
InputNorm<C> fill_norm_terms(const Problem& norm, C* terms) {
  const Index channels = norm.channels;
  for (Index channel = 0; channel < channels; ++channel) {
    terms[channel] = norm.mean[channel];
    terms[channels + channel] = norm.inverse_std[channel] * norm.weight[channel];
    terms[2 * channels + channel] = norm.bias[channel];
  }
  return {terms, terms + channels, terms + 2 * channels, norm.clamp};
}

/// One register of an InputNorm. Backward must find the clamp's mask with the very same arithmetic as forward.
template <class L>
struct ChannelLanes {
  L mean;
  L scale;
  L bias;

  template <class Run>
  SAMPAN_INLINE ChannelLanes(const InputNorm<typename L::Value>& norm, Run run)
      : mean(run.load(norm.mean)), scale(run.load(norm.scale)), bias(run.load(norm.bias)) {}

  SAMPAN_INLINE L before_clamp(const L& centred) const { return fma(centred, scale, bias); }
};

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

/// All of `norm` that comes after its statistics. `moments` is null outside training.
template <Floating T>
void normalize(const BatchNormForward<T>& norm, const Moments<Compute<T>>* moments) {
  using C = Compute<T>;
  const Index channels = norm.channels;
  for (Index channel = 0; channel < channels; ++channel) {
    const double variance = moments != nullptr ? moments->variance(channel) : norm.running_variance[channel];
    norm.mean[channel] = moments != nullptr ? static_cast<C>(moments->mean(channel)) : norm.running_mean[channel];
    norm.inverse_std[channel] = static_cast<C>(1 / std::sqrt(variance + norm.epsilon));
  }
  if (norm.y != nullptr) {
    const Scratch<C> terms(3 * channels);
    const InputNorm<C> map = fill_norm_terms(norm, terms.data());
    parallel_for(norm.rows, channels, [&](Range rows) {
      const Index first = rows.begin * channels;
      copy_normalized(rows.size(), channels, map, norm.x + first, channels, norm.y + first, channels);
    });
  }
  if (moments != nullptr) update_running_statistics(norm, *moments);  // last, since an allocation can fail
}

/// For each channel, the sum of the gradient that passes the clamp, and of its product with x - mean. Each thread
/// takes in its own rows, a few at a time.
template <class C>
class GradientSums {
 public:
  GradientSums(const InputNorm<C>& norm, Index channels, int parts)
      : norm_(norm),
        channels_(channels),
        stride_(round_up(channels, widest_lanes)),
        parts_(parts),
        blocks_(parts * 2 * stride_),
        totals_(parts * 2 * stride_),
        counts_(parts) {
    std::fill_n(blocks_.data(), parts * 2 * stride_, C{0});
    std::fill_n(totals_.data(), parts * 2 * stride_, 0.0);
    std::fill_n(counts_.data(), parts, Count{0});
  }

  /// Where a kernel adds the sums of so many more rows.
  BlockSums<C> block_for(int part, Index rows) const {
    if (counts_[part].rows + rows > block_rows) carry(part);
    counts_[part].rows += rows;
    C* const block = blocks_.data() + part * 2 * stride_;
    return {block, block + stride_};
  }

  template <class T>
  SAMPAN_NOINLINE void add(int part, Index rows, const T* x, const T* dy) const {
    for (Index first = 0; first < rows; first += block_rows) {
      const Range some{first, std::min(first + block_rows, rows)};
      add_rows(norm_, channels_, some, x, dy, block_for(part, some.size()));
    }
  }

  /// `totals` is [2, channels].
  SAMPAN_NOINLINE void write_totals(double* totals) const {
    std::fill_n(totals, 2 * channels_, 0.0);
    for (int part = 0; part < parts_; ++part) {
      carry(part);
      const double* const own = totals_.data() + part * 2 * stride_;
      for (Index channel = 0; channel < channels_; ++channel) {
        totals[channel] += own[channel];
        totals[channels_ + channel] += own[stride_ + channel];
      }
    }
  }

 private:
  struct alignas(cache_line) Count {
    Index rows;  ///< in the block
  };

  void carry(int part) const {
    for (Index at = part * 2 * stride_; at < (part + 1) * 2 * stride_; ++at)
      totals_[at] += std::exchange(blocks_[at], C{0});
    counts_[part].rows = 0;
  }

  template <class T>
  static void add_rows(const InputNorm<C>& shared_norm, Index channels, Range rows, const T* x, const T* dy,
                       BlockSums<C> sums) {
    with_lanes<C>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
      const auto add = [norm = shared_norm, channels, x, dy, sums](auto run, Range band) SAMPAN_INLINE_LAMBDA {
        const ChannelLanes<L> lanes(norm, run);
        L sum = 0;
        L products = 0;
        for (Index at = band.begin * channels; at < band.end * channels; at += channels) {
          const L centred = load(run, x + at) - lanes.mean;
          const L gradient = norm.clamp.backward(lanes.before_clamp(centred), load(run, dy + at));
          sum += gradient;
          products = fma(gradient, centred, products);
        }
        sums.add(run.start, sum, products);
      };
      for_each_band<L>(rows, channels, add, x, dy);
    });
  }

  InputNorm<C> norm_;
  Index channels_;
  Index stride_;
  int parts_;
  Scratch<C> blocks_;
  Scratch<double> totals_;
  Scratch<Count> counts_;
};

/// dx = scale * (gradient - offset - slope * (x - mean)). Outside training `offsets` is null, and both terms drop.
template <class C>
struct NormGradient {
  InputNorm<C> norm;
  const C* offsets;
  const C* slopes;

  /// `terms` is [5, channels]: those of the norm, the offsets and the slopes.
  static NormGradient of(const C* terms, Index channels, Clamp clamp, bool training) {
    return {{terms, terms + channels, terms + 2 * channels, clamp},
            training ? terms + 3 * channels : nullptr,
            terms + 4 * channels};
  }
};

/// `dx` may be `dy`.
template <class C, class T>
SAMPAN_NOINLINE void norm_input_gradients(const NormGradient<C>& shared_terms, Index rows, Index channels, const T* x,
                                          const T* dy, T* dx, Index dx_stride) {
  with_lanes<C>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    // Local copies, which the stores cannot alias, stay in registers.
    const NormGradient<C> terms = shared_terms;
    const Index count = channels;
    for (Index row = 0; row < rows; ++row) {
      const T* const inputs = x + row * count;
      const T* const gradients = dy + row * count;
      T* const results = dx + row * dx_stride;
      for_each_run<L>(count, [&](auto run) SAMPAN_INLINE_LAMBDA {
        prefetch_near(inputs, run.start + stream_lead / 2);
        prefetch_near(gradients, run.start + stream_lead / 2);
        const ChannelLanes<L> lanes(terms.norm, run);
        const L centred = load(run, inputs) - lanes.mean;
        L gradient = terms.norm.clamp.backward(lanes.before_clamp(centred), load(run, gradients));
        if (terms.offsets != nullptr) gradient -= fma(run.load(terms.slopes), centred, run.load(terms.offsets));
        store(run, results, gradient * lanes.scale);
      });
    }
  });
}

/// Writes the gradients of the weight and the bias, and fills `terms` for a NormGradient.
///
/// `norm.dy` is the gradient of `rows` rows, whose input was `x`. That of any other rows is zero. If the totals of
/// their GradientSums are `known`, neither is read.
template <Floating T>
SAMPAN_NOINLINE NormGradient<Compute<T>> sum_norm_gradients(const BatchNormBackward<T>& norm, Index rows, const T* x,
                                                            Compute<T>* terms, const double* known = nullptr) {
  using C = Compute<T>;
  const Index channels = norm.channels;
  const InputNorm<C> map = fill_norm_terms(norm, terms);
  const Scratch<double> own(2 * channels);
  if (known == nullptr) {
    const int parts = part_count(rows, channels);
    const GradientSums<C> sums(map, channels, parts);
    parallel_parts(parts, [&](int part) {
      const Range share = share_of(rows, part, parts);
      sums.add(part, share.size(), x + share.begin * channels, norm.dy + share.begin * channels);
    });
    sums.write_totals(own.data());
  }
  const double* const totals = known != nullptr ? known : own.data();
  C* const offsets = terms + 3 * channels;
  C* const slopes = terms + 4 * channels;
  const double per_row = 1.0 / static_cast<double>(std::max<Index>(norm.rows, 1));
  for (Index channel = 0; channel < channels; ++channel) {
    const double dweight = totals[channels + channel] * norm.inverse_std[channel];
    norm.dweight[channel] = static_cast<C>(dweight);
    norm.dbias[channel] = static_cast<C>(totals[channel]);
    offsets[channel] = static_cast<C>(totals[channel] * per_row);
    slopes[channel] = static_cast<C>(dweight * norm.inverse_std[channel] * per_row);
  }
  return NormGradient<C>::of(terms, channels, norm.clamp, norm.training);
}

template <Floating T>
SAMPAN_NOINLINE void write_norm_gradient(const NormGradient<Compute<T>>& terms, Index rows, Index channels, const T* x,
                                         const T* dy, T* dx) {
  parallel_for(rows, channels, [&](Range share) {
    // Last rows first: those are what the sums left in the cache, and the next kernel starts where this one ends.
    const Index step = round_up(divide_up(65536, std::max<Index>(channels, 1)), band_rows);
    for (Index end = share.end; end > share.begin; end -= step) {
      const Index count = std::min(step, end - share.begin);
      const Index first = (end - count) * channels;
      norm_input_gradients(terms, count, channels, x + first, dy + first, dx + first, channels);
    }
  });
}

SAMPAN_PREBUILT(NormGradient<float> sum_norm_gradients(const BatchNormBackward<float>&, Index, const float*, float*,
                                                       const double*));
SAMPAN_PREBUILT(void write_norm_gradient(const NormGradient<float>&, Index, Index, const float*, const float*, float*));

}  // namespace cpu

template <Floating T>
void launch(Cpu /*device*/, const BatchNormForward<T>& norm) {
  if (!norm.training) return cpu::normalize(norm, nullptr);
  const Index channels = norm.channels;
  const int parts = cpu::part_count(norm.rows, channels);
  cpu::SharedMoments<Compute<T>> moments(channels, parts);
  cpu::parallel_parts(parts, [&](int part) {
    const cpu::Range share = cpu::share_of(norm.rows, part, parts);
    moments[part].add(norm.x + share.begin * channels, share.size(), channels);
  });
  cpu::normalize(norm, &moments.merged());
}

template <Floating T>
void launch(Cpu /*device*/, const BatchNormBackward<T>& norm) {
  const Scratch<Compute<T>> terms(5 * norm.channels);
  const auto gradient = cpu::sum_norm_gradients(norm, norm.rows, norm.x, terms.data());
  if (norm.dx != nullptr) cpu::write_norm_gradient(gradient, norm.rows, norm.channels, norm.x, norm.dy, norm.dx);
}

SAMPAN_PREBUILT_KERNEL(BatchNormForward);
SAMPAN_PREBUILT_KERNEL(BatchNormBackward);

}  // namespace sampan::detail
