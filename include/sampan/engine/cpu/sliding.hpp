// Depthwise convolutions, a line at a time. Each line of an operand is fetched from memory once, and both gradients
// are taken from it while it is in the cache.
#pragma once

#include <algorithm>
#include <optional>
#include <sampan/engine/cpu/correlation.hpp>
#include <sampan/engine/cpu/depthwise_line.hpp>
#include <utility>

namespace sampan::detail::cpu::sliding {

/// A tap's gradient is one running sum along a line, so that must not be very long.
inline bool suits(const ConvGeometry& geometry) {
  const SlidingAxis& columns = geometry.columns;
  return Groups::of(geometry).is_depthwise() && columns.taps >= 3 && columns.dilation == 1 && columns.stride <= 2 &&
         columns.input <= longest_product && geometry.rows.taps <= DepthwiseLine<float>::most_rows;
}

/// The lines of a source, counted through the batch. If they need converting, the last `kept` are held.
template <class C>
class Lines {
 public:
  Lines(const PixelSource<C>& source, Index width, Index kept)
      : source_(source),
        width_(width),
        kept_(kept),
        pitch_(round_up(width * source.channels, 16) | 16),
        numbers_(kept),
        buffer_(source.in_place() != nullptr ? 0 : kept * pitch_) {
    std::fill_n(numbers_.data(), kept, -1);
  }

  SAMPAN_NOINLINE const C* fetch(Index line) {
    if (source_.in_place() != nullptr) return source_.template at<C>(line * width_);
    const Index slot = line % kept_;
    C* const pixels = buffer_.data() + slot * pitch_;
    if (std::exchange(numbers_[slot], line) != line) source_.read(pixels_of(line), pixels, source_.channels);
    return pixels;
  }

  Range pixels_of(Index line) const { return {line * width_, (line + 1) * width_}; }
  ByteRange memory(Index line) const { return source_.memory(pixels_of(line)); }

 private:
  const PixelSource<C>& source_;
  Index width_;
  Index kept_;
  Index pitch_;
  Scratch<Index> numbers_;
  Scratch<C> buffer_;
};

/// The windows of the output's lines, over x.
template <class C>
class InputWindows {
 public:
  InputWindows(const ConvGeometry& geometry, const PixelSource<C>& x)
      : lines(x, geometry.columns.input, std::min(geometry.rows.span(), geometry.rows.input)),
        rows_(geometry.rows),
        row_size_(geometry.columns.taps * x.channels),
        line_{x.channels, x.channels,
              segments_of({geometry.columns.padding, 1, geometry.columns.input},
                          {0, geometry.columns.stride, geometry.columns.output()}, geometry.columns.taps, x.channels)} {
  }

  SAMPAN_NOINLINE DepthwiseLine<C>& of(Index image, Index row) {
    line_.row_count = 0;
    for (Index tap = 0; tap < rows_.taps; ++tap) {
      const Index input = row * rows_.stride - rows_.padding + tap * rows_.dilation;
      if (input < 0 || input >= rows_.input) continue;
      newest = image * rows_.input + input;
      line_.rows.data()[line_.row_count++] = {lines.fetch(newest), tap * row_size_};
    }
    return line_;
  }

  Lines<C> lines;
  Index newest = 0;  ///< the last line that was fetched

 private:
  SlidingAxis rows_;
  Index row_size_;  ///< of the taps
  DepthwiseLine<C> line_;
};

/// The windows of dx's lines, over dy. The taps run backwards, and a stride spaces dy's pixels out.
template <class C>
class GradientWindows {
 public:
  GradientWindows(const ConvGeometry& geometry, const PixelSource<C>& dy)
      : lines(dy, geometry.columns.output(), std::min(geometry.rows.span() + 1, geometry.rows.output())),
        rows_(geometry.rows),
        outputs_(rows_.output()),
        row_size_(geometry.columns.taps * dy.channels),
        line_{dy.channels, -dy.channels,
              segments_of({geometry.columns.taps - 1 - geometry.columns.padding, geometry.columns.stride,
                           geometry.columns.output()},
                          {0, 1, geometry.columns.input}, geometry.columns.taps, dy.channels)} {}

  SAMPAN_NOINLINE DepthwiseLine<C>& of(Index image, Index row) {
    line_.row_count = 0;
    for (Index tap = rows_.taps - 1; tap >= 0; --tap) {
      const Index top = row + rows_.padding - tap * rows_.dilation;
      if (top < 0 || top % rows_.stride != 0 || top / rows_.stride >= outputs_) continue;
      line_.rows.data()[line_.row_count++] = {fetch(image * outputs_ + top / rows_.stride),
                                              (tap + 1) * row_size_ - line_.channels};
    }
    return line_;
  }

  const C* fetch(Index line) {
    newest = std::max(newest, line);
    return lines.fetch(line);
  }

  Lines<C> lines;
  Index newest = 0;  ///< the furthest line that was fetched

 private:
  SlidingAxis rows_;
  Index outputs_;
  Index row_size_;  ///< of the taps
  DepthwiseLine<C> line_;
};

template <class C>
void sum_windows(const DepthwiseLine<C>& line, const C* taps, C* out, Index size) {
  if (line.row_count > 0) return slide(line, SumWindows<C>{taps, out});
  std::fill_n(out, size, C{});
}

/// `taps` is [rows.taps, columns.taps, channels].
template <class C>
SAMPAN_NOINLINE void convolve(const ConvGeometry& geometry, const PixelSource<C>& x, const C* taps,
                              const Epilogue<C>& epilogue, const PixelSink<C>& y) {
  const Index height = geometry.rows.output();
  const Index width = geometry.columns.output();
  const Index channels = geometry.out_channels;
  const Index size = width * channels;
  const Index band_lines = y.is_observed() ? divide_up(96, width) : 1;  // statistics cost much for each band
  const int parts = line_parts(input_windows(geometry), Groups::of(geometry));
  parallel_parts(parts, [&](int part) {
    const Range share = share_of(geometry.batch * height, part, parts);
    InputWindows<C> windows(geometry, x);
    const Scratch<C> buffer(y.buffer_size(band_lines * width));
    for (Index first = share.begin; first < share.end; first += band_lines) {
      const Index count = std::min(band_lines, share.end - first);
      C* const band = y.place(first * size, buffer.data());
      for (Index at = first; at < first + count; ++at) {
        DepthwiseLine<C>& line = windows.of(at / height, at % height);
        line.ahead = {windows.lines.memory(windows.newest + 1), y.memory((at + 1) * size, size),
                      geometry.rows.stride > 1 ? windows.lines.memory(windows.newest + 2) : ByteRange{}};
        C* const out = band + (at - first) * size;
        sum_windows(line, taps, out, size);
        if (!epilogue.is_identity()) finish_block<C>(width, channels, {out, channels}, epilogue, out, channels);
      }
      y.commit(part, first * size, count * width, band);
    }
  });
}

template <class C>
SAMPAN_NOINLINE void differentiate(const ConvGradients<C>& job) {
  const ConvGeometry& geometry = job.geometry;
  const SlidingAxis& rows = geometry.rows;
  const Index width = geometry.columns.input;
  const Index channels = geometry.in_channels;
  const Index size = width * channels;
  const Index outputs = rows.output();
  // A turn takes a line of dy, and as many lines of dx as the stride.
  const Index turns = std::max(outputs, divide_up(rows.input, rows.stride));
  const int parts = line_parts(input_windows(geometry), Groups::of(geometry));
  const WeightSums<C> sums(job.dweight != nullptr ? geometry.weight_size() : 0, parts);
  const Index tap_count = rows.taps * geometry.columns.taps;
  const Scratch<C> taps(job.dx != nullptr ? geometry.weight_size() : 0);
  if (job.dx != nullptr) transpose(channels, tap_count, job.weight, tap_count, taps.data(), channels);

  parallel_parts(parts, [&](int part) {
    GradientWindows<C> over_dy(geometry, job.dy);
    std::optional<InputWindows<C>> over_x;
    if (job.dweight != nullptr) over_x.emplace(geometry, *job.x);
    const Scratch<C> buffer(job.dx != nullptr ? job.dx->buffer_size(width) : 0);
    C* const own = sums.cleared(part);
    CarriedSums<C> carried(own, 1, sums.size(), 0);
    const auto next_of_dy = [&] { return over_dy.lines.memory(over_dy.newest + 1); };
    const auto next_of_x = [&](Index count) { return over_x->lines.memory(over_x->newest + count); };

    const Range share = share_of(geometry.batch * turns, part, parts);
    for (Index turn = share.begin; turn < share.end; ++turn) {
      const Index image = turn / turns;
      const Index row = turn % turns;
      if (over_x && row < outputs) {
        const C* const dy = over_dy.fetch(image * outputs + row);
        DepthwiseLine<C>& line = over_x->of(image, row);
        line.ahead = {next_of_x(1), rows.stride > 1 ? next_of_x(2) : ByteRange{},
                      job.dx == nullptr ? next_of_dy() : ByteRange{}};
        carried.make_room(divide_up(geometry.columns.output(), 8));
        if (line.row_count > 0) slide(line, SumTaps<C>{dy, own});
      }
      if (job.dx == nullptr) continue;
      for (Index input = row * rows.stride; input < std::min((row + 1) * rows.stride, rows.input); ++input) {
        const Index first = (image * rows.input + input) * size;
        DepthwiseLine<C>& line = over_dy.of(image, input);
        line.ahead = {job.dx->memory(first + size, size), next_of_dy(),
                      job.dy.also_reads(over_dy.lines.pixels_of(over_dy.newest + 1))};
        C* const out = job.dx->place(first, buffer.data());
        sum_windows(line, taps.data(), out, size);
        job.dx->commit(part, first, width, out);
      }
    }
    carried.finish();
  });
  if (job.dweight != nullptr) sums.collect(channels, job.dweight);
}

}  // namespace sampan::detail::cpu::sliding
