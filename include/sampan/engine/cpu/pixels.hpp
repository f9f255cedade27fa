// How a convolution reads and writes an array of channels-last pixels, a band at a time.
//
// What would otherwise be a pass through memory is done to a band while that is in the cache: widening and rounding
// 16-bit elements, and the parts of batch norm on either side of the convolution.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <sampan/engine/cpu/blocks.hpp>
#include <sampan/engine/cpu/parallel.hpp>

namespace sampan::detail::cpu {

/// Pixels are counted through the whole batch.
template <class C>
struct PixelSource {
  using Read = void (*)(const PixelSource& source, Range pixels, C* to, Index to_stride);

  template <Floating T>
  static PixelSource of(const T* data, Index channels, const InputNorm<C>& norm = {}) {
    if (!norm.is_identity()) return {data, sizeof(T), channels, read_normalized<T>, norm};
    if constexpr (std::same_as<T, C>) {
      return {data, sizeof(T), channels, nullptr};
    } else {
      return {data, sizeof(T), channels, read_widened<T>};
    }
  }

  /// Null unless the pixels can be read where they lie.
  const C* in_place() const { return convert == nullptr ? static_cast<const C*>(data) : nullptr; }

  void read(Range pixels, C* to, Index to_stride) const {
    if (convert != nullptr) return convert(*this, pixels, to, to_stride);
    copy_block<C>(pixels.size(), channels, {at<C>(pixels.begin), channels, 1}, to, to_stride);
  }

  /// Consecutive pixels, in `buffer` if they need converting.
  const C* view(Range pixels, C* buffer) const {
    if (convert == nullptr) return at<C>(pixels.begin);
    convert(*this, pixels, buffer, channels);
    return buffer;
  }

  template <class T>
  const T* at(Index pixel) const {
    return static_cast<const T*>(data) + pixel * channels;
  }
  ByteRange memory(Range pixels) const {
    return ByteRange::of(data, channels * element_size, pixels.begin, pixels.size());
  }
  /// Empty without a second array.
  ByteRange also_reads(Range pixels) const {
    return second != nullptr ? ByteRange::of(second, channels * element_size, pixels.begin, pixels.size())
                             : ByteRange{};
  }

  const void* data;
  Index element_size;
  Index channels;
  Read convert;
  InputNorm<C> norm{};
  const void* state = nullptr;   ///< for a `convert` from elsewhere
  const void* second = nullptr;  ///< an array like `data`, if that reads one

 private:
  template <class T>
  static void read_normalized(const PixelSource& source, Range pixels, C* to, Index to_stride) {
    copy_normalized(pixels.size(), source.channels, source.norm, source.at<T>(pixels.begin), source.channels, to,
                    to_stride);
  }

  template <class T>
  static void read_widened(const PixelSource& source, Range pixels, C* to, Index to_stride) {
    const Index run = to_stride == source.channels ? pixels.size() : 1;
    for (Index done = 0; done < pixels.size(); done += run) {
      convert_run(to + done * to_stride, source.at<T>(pixels.begin + done), run * source.channels);
    }
  }
};

/// Is told of each band of a dense output once that is written, and still in the cache. `part` is below num_threads(),
/// and `first` is the position of the band in the array.
struct BandObserver {
  void (*see)(const void* closure, int part, Index first, Index pixels) = nullptr;
  const void* closure = nullptr;

  template <class See>
  static BandObserver of(const See& see) {
    const auto call = [](const void* erased, int part, Index first, Index pixels) {
      (*static_cast<const See*>(erased))(part, first, pixels);
    };
    return {call, &see};
  }
};

/// A band is computed at `place()`, which for 16-bit elements is a buffer, and is then committed. Positions are in
/// elements.
template <class C>
class PixelSink {
 public:
  template <Floating T>
  PixelSink(T* data, Index channels, const BandObserver& observer = {})
      : data_(data), element_size_(sizeof(T)), channels_(channels), observer_(observer) {
    if constexpr (!std::same_as<T, C>) {
      round_ = [](void* to, const C* from, Index count) { convert_run(static_cast<T*>(to), from, count); };
    }
  }

  bool rounds() const { return round_ != nullptr; }
  bool is_observed() const { return observer_.see != nullptr; }
  Index buffer_size(Index pixels) const { return rounds() ? pixels * channels_ : 0; }
  C* place(Index first, C* buffer) const { return rounds() ? buffer : static_cast<C*>(data_) + first; }
  ByteRange memory(Index first, Index count) const { return ByteRange::of(data_, element_size_, first, count); }

  /// For consecutive pixels.
  void commit(int part, Index first, Index pixels, const C* band) const {
    if (rounds()) round_(at(first), band, pixels * channels_);
    show(part, first, pixels);
  }

  /// For a kernel that rounds by itself, and then calls `show`.
  void* at(Index position) const { return static_cast<std::byte*>(data_) + position * element_size_; }

  void show(int part, Index first, Index pixels) const {
    if (is_observed()) observer_.see(observer_.closure, part, first, pixels);
  }

  /// Rounds some channels of a buffer's pixels into places that are `offsets` after `first`.
  SAMPAN_NOINLINE void scatter(Index first, const Index* offsets, Index pixels, Range channels, const C* band) const {
    const Scratch<std::uint16_t> rounded(pixels * channels_);
    round_(rounded.data(), band, pixels * channels_);
    auto* const to = static_cast<std::uint16_t*>(at(first));
    const std::uint16_t* const from = rounded.data();
    const Index stride = channels_;
    if (channels.size() >= 8) {
      for (Index pixel = 0; pixel < pixels; ++pixel)
        std::copy_n(from + pixel * stride + channels.begin, channels.size(), to + offsets[pixel] + channels.begin);
      return;
    }
    // A call for each pixel would take longer than its few channels.
    for (Index channel = channels.begin; channel < channels.end; ++channel) {
      for (Index pixel = 0; pixel < pixels; ++pixel) to[offsets[pixel] + channel] = from[pixel * stride + channel];
    }
  }

 private:
  void* data_;
  Index element_size_;
  Index channels_;
  BandObserver observer_;
  void (*round_)(void* to, const C* from, Index count) = nullptr;
};

}  // namespace sampan::detail::cpu
