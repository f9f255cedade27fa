// Walking over a batch of images in bands of output rows, each small enough to stay in cache.
//
// A band whose windows reach past the image is copied with its zero padding. Every window then has the same taps at
// the same offsets, so that kernels need no cases for the borders, however few channels there are. Whatever
// the PixelSource converts is converted during that copy.
#pragma once

#include <algorithm>
#include <sampan/core/array.hpp>
#include <sampan/engine/cpu/pixels.hpp>
#include <sampan/engine/problems/window.hpp>

namespace sampan::detail::cpu {

/// A SlidingAxis with any number of outputs. Its padding can be negative, and its taps zero.
struct Sweep {
  Index input;
  Index outputs;
  Index taps;
  Index stride;
  Index padding;
  Index dilation;

  static Sweep of(const SlidingAxis& axis) {
    return {axis.input, axis.output(), axis.taps, axis.stride, axis.padding, axis.dilation};
  }
  /// How many positions `count` consecutive windows cover.
  Index reach(Index count) const { return (count - 1) * stride + std::max<Index>(taps - 1, 0) * dilation + 1; }
  bool stays_inside() const { return padding <= 0 && reach(outputs) - padding <= input; }
};

/// The windows of a batch of channels-last images.
struct Windows {
  Index batch;
  Sweep rows;
  Sweep columns;
  Index channels;

  Index taps() const { return rows.taps * columns.taps; }
  /// Output rows, counted through the whole batch. Threads share these out.
  Index lines() const { return batch * rows.outputs; }
};

/// Distances in a channels-last array.
struct PixelStrides {
  Index image;
  Index row;
  Index column;
};

/// Either consecutive output rows of one image, or several whole images.
template <class C>
struct Band {
  const C* data;  ///< the first tap of the first window
  Index image;
  Index row;
  Index lines;
  Index pixels;
  Index source_end;  ///< how many of the batch's pixels come before the first row that the band does not read
};

template <class C>
class Bands {
 public:
  /// A band has about `pixels` outputs, and a row at least.
  SAMPAN_NOINLINE Bands(const Windows& windows, const PixelSource<C>& images, Index pixels)
      : windows_(windows),
        images_(images),
        in_place_(images.in_place() != nullptr && windows.rows.stays_inside() && windows.columns.stays_inside()),
        rows_(even_block(windows.rows.outputs, divide_up(pixels, windows.columns.outputs))),
        count_(std::clamp<Index>(pixels / (windows.rows.outputs * windows.columns.outputs), 1, windows.batch)) {
    const Index row = (in_place_ ? windows.columns.input : windows.columns.reach(windows.columns.outputs)) * channels();
    strides_ = {(in_place_ ? windows.rows.input : windows.rows.reach(rows_)) * row, row, channels()};
  }

  /// Within a band's data.
  PixelStrides strides() const { return strides_; }
  Index most_pixels() const { return count_ * rows_ * windows_.columns.outputs; }
  /// The size of the buffer that `fetch` needs.
  Index buffer_size() const { return in_place_ ? 0 : count_ * strides_.image; }

  /// The offset of each of a band's pixels, in an array with these strides. Smaller bands use the start of the table.
  SAMPAN_NOINLINE void fill_pixel_offsets(Index* table, const PixelStrides& strides) const {
    for (Index image = 0; image < count_; ++image) {
      for (Index row = 0; row < rows_; ++row) {
        for (Index column = 0; column < windows_.columns.outputs; ++column) {
          *table++ = image * strides.image + row * strides.row + column * strides.column;
        }
      }
    }
  }

  /// The offset of each window in a band's data.
  void fill_window_offsets(Index* table) const {
    fill_pixel_offsets(table,
                       {strides_.image, strides_.row * windows_.rows.stride, channels() * windows_.columns.stride});
  }

  /// The offset within a window of the first `count` channels of each tap.
  SAMPAN_NOINLINE void fill_tap_offsets(Index* table, Index count) const {
    for (Index row = 0; row < windows_.rows.taps; ++row) {
      for (Index column = 0; column < windows_.columns.taps; ++column) {
        const Index tap = row * windows_.rows.dilation * strides_.row + column * windows_.columns.dilation * channels();
        for (Index channel = 0; channel < count; ++channel) *table++ = tap + channel;
      }
    }
  }

  /// The band at the start of `lines`. `buffer` was zero at first, and only this function has written to it since.
  SAMPAN_NOINLINE Band<C> fetch(Range lines, C* buffer) const {
    const Sweep& rows = windows_.rows;
    const Index image = lines.begin / rows.outputs;
    const Index row = lines.begin % rows.outputs;
    const Index height = std::min({rows_, rows.outputs - row, lines.size()});
    const Index count = height == rows.outputs ? std::min(count_, lines.size() / height) : 1;
    const Index top = row * rows.stride - rows.padding;

    const C* data = buffer;
    if (in_place_) {
      data = images_.in_place() + image * strides_.image + std::clamp<Index>(top, 0, rows.input) * strides_.row -
             std::min<Index>(windows_.columns.padding, 0) * channels();
    } else {
      for (Index i = 0; i < count; ++i) copy_padded(image + i, top, rows.reach(height), buffer + i * strides_.image);
    }
    const Index bottom = (image + count - 1) * rows.input + std::clamp<Index>(top + rows.reach(height), 0, rows.input);
    return {
        data, image, row, count * height, count * height * windows_.columns.outputs, bottom * windows_.columns.input};
  }

  /// Adds to `lookahead` about as much of the input as the next band will be the first to read.
  void look_past(const Band<C>& band, Lookahead& lookahead) const {
    const Index width = windows_.columns.input;
    const Index end = windows_.batch * windows_.rows.input * width;
    lookahead.add(
        images_.memory({band.source_end, std::min(end, band.source_end + band.lines * windows_.rows.stride * width)}));
  }

 private:
  Index channels() const { return windows_.channels; }

  /// The padding at the sides is never written, so it stays zero from band to band.
  void copy_padded(Index image, Index top, Index height, C* to) const {
    const Sweep& columns = windows_.columns;
    const Index left = std::max<Index>(-columns.padding, 0);
    const Index right = std::min(columns.input, columns.reach(columns.outputs) - columns.padding);
    const Index first = std::clamp<Index>(-top, 0, height);
    const Index last = std::clamp(windows_.rows.input - top, first, height);
    std::fill(to, to + first * strides_.row, C{});
    std::fill(to + last * strides_.row, to + height * strides_.row, C{});
    if (left >= right || first == last) return;
    const Index from = (image * windows_.rows.input + top + first) * columns.input + left;
    to += first * strides_.row + (left + columns.padding) * channels();
    if (images_.in_place() != nullptr) {
      const MatrixView<C> rows{images_.template at<C>(from), columns.input * channels(), 1};
      copy_block<C>(last - first, (right - left) * channels(), rows, to, strides_.row);
    } else if (columns.input == 1) {
      images_.read({from, from + last - first}, to, strides_.row);
    } else {
      for (Index row = 0; row < last - first; ++row) {
        const Index start = from + row * columns.input;
        images_.read({start, start + right - left}, to + row * strides_.row, channels());
      }
    }
  }

  Windows windows_;
  const PixelSource<C>& images_;
  bool in_place_;
  Index rows_;
  Index count_;
  PixelStrides strides_{};
};

/// One thread's walk over a range of lines.
template <class C>
class BandReader {
 public:
  BandReader(const Bands<C>& bands, Range lines) : bands_(bands), lines_(lines), buffer_(bands.buffer_size()) {
    std::fill_n(buffer_.data(), bands.buffer_size(), C{});
  }

  bool done() const { return lines_.size() == 0; }
  /// How many lines the next band has, roughly, after `band`.
  Index lines_after(const Band<C>& band) const { return std::min(band.lines, lines_.size()); }
  /// Its data lasts until the next call.
  Band<C> next() {
    const Band<C> band = bands_.fetch(lines_, buffer_.data());
    lines_.begin += band.lines;
    return band;
  }

 private:
  const Bands<C>& bands_;
  Range lines_;
  Scratch<C> buffer_;
};

}  // namespace sampan::detail::cpu
