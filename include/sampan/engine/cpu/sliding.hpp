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

/// Whether slide_two can take lines that are clear of the padding.
inline bool lines_can_pair(const ConvGeometry& geometry) {
  return geometry.rows.taps == 3 && geometry.columns.taps == 3 && geometry.rows.stride == 1 &&
         geometry.rows.dilation == 1;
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
  ByteRange memory(Index line, Index count = 1) const {
    return source_.memory({line * width_, (line + count) * width_});
  }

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
      : lines(x, geometry.columns.input, std::min(geometry.rows.span() + 1, geometry.rows.input)),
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

  /// Adds the row that only the line after `row` reads, if neither line has padding.
  bool take_next(Index row) {
    if (line_.row_count < 3 || row + 3 - rows_.padding >= rows_.input) return false;
    line_.rows[3].inputs = lines.fetch(++newest);
    return true;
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

  /// Adds the row that only the line after `row` reads, if neither line has padding.
  bool take_next(Index image, Index row) {
    const Index next = row + 1 + rows_.padding;
    if (line_.row_count < 3 || next >= outputs_ || row + 1 >= rows_.input) return false;
    line_.rows[3].inputs = fetch(image * outputs_ + next);
    return true;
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

/// For one line of `size` elements, or two.
template <class C>
void sum_windows(const DepthwiseLine<C>& line, Index count, const C* taps, C* out, Index size) {
  if (count == 2) return slide_two(line, SumWindows<C, 2>{taps, {out, out + size}});
  if (line.row_count > 0) return slide(line, SumWindows<C>{taps, {out}});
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
  const bool can_pair = lines_can_pair(geometry);
  const int parts = line_parts(input_windows(geometry), Groups::of(geometry));
  parallel_parts(parts, [&](int part) {
    const Range share = share_of(geometry.batch * height, part, parts);
    InputWindows<C> windows(geometry, x);
    const Scratch<C> buffer(y.buffer_size((band_lines + 1) * width));
    for (Index at = share.begin; at < share.end;) {
      const Index first = at;
      C* const band = y.place(first * size, buffer.data());
      while (at < std::min(first + band_lines, share.end)) {
        DepthwiseLine<C>& line = windows.of(at / height, at % height);
        const Index count = can_pair && at + 1 < share.end && windows.take_next(at % height) ? 2 : 1;
        line.ahead = {windows.lines.memory(windows.newest + 1, count), y.memory((at + count) * size, count * size),
                      geometry.rows.stride > 1 ? windows.lines.memory(windows.newest + 2) : ByteRange{}};
        C* const out = band + (at - first) * size;
        sum_windows(line, count, taps, out, size);
        if (!epilogue.is_identity()) finish_block<C>(count * width, channels, {out, channels}, epilogue, out, channels);
        at += count;
      }
      y.commit(part, first * size, (at - first) * width, band);
    }
  });
}

/// One thread's work on the gradients. A turn takes a line of dy, and as many lines of dx as the stride.
template <class C>
class GradientTurns {
 public:
  /// `taps` is for dx, and `sums` for the weight's gradient.
  GradientTurns(const ConvGradients<C>& job, int part, const C* taps, C* sums)
      : job_(job),
        part_(part),
        taps_(taps),
        sums_(sums),
        over_dy_(job.geometry, job.dy),
        buffer_(job.dx != nullptr ? job.dx->buffer_size(2 * job.geometry.columns.input) : 0) {
    if (job.dweight != nullptr) over_x_.emplace(job.geometry, *job.x);
  }

  /// Returns how many turns it took, which can be two if it `may_pair`.
  Index add_weight_terms(Index image, Index row, bool may_pair) {
    const SlidingAxis& rows = job_.geometry.rows;
    if (row >= rows.output()) return 1;
    const Index at = image * rows.output() + row;
    const C* const dy = over_dy_.fetch(at);
    DepthwiseLine<C>& line = over_x_->of(image, row);
    const Index count = may_pair && over_x_->take_next(row) ? 2 : 1;
    line.ahead = {over_x_->lines.memory(over_x_->newest + 1, count),
                  rows.stride > 1 ? over_x_->lines.memory(over_x_->newest + 2) : ByteRange{},
                  job_.dx == nullptr ? over_dy_.lines.memory(at + count, count) : ByteRange{}};
    if (count == 2) {
      slide_two(line, SumTaps<C, 2>{sums_, {dy, over_dy_.fetch(at + 1)}});
    } else if (line.row_count > 0) {
      slide(line, SumTaps<C>{sums_, {dy}});
    }
    return count;
  }

  /// Likewise.
  Index write_dx(Index image, Index turn, bool may_pair) {
    const SlidingAxis& rows = job_.geometry.rows;
    const Index width = job_.geometry.columns.input;
    const Index size = width * job_.geometry.in_channels;
    Index count = 1;
    for (Index row = turn * rows.stride; row < std::min((turn + 1) * rows.stride, rows.input); ++row) {
      const Index first = (image * rows.input + row) * size;
      DepthwiseLine<C>& line = over_dy_.of(image, row);
      if (may_pair && over_dy_.take_next(image, row)) count = 2;
      line.ahead = {job_.dx->memory(first + count * size, count * size),
                    over_dy_.lines.memory(over_dy_.newest + 1, count),
                    job_.dy.also_reads(over_dy_.lines.pixels_of(over_dy_.newest + 1))};
      C* const out = job_.dx->place(first, buffer_.data());
      sum_windows(line, count, taps_, out, size);
      job_.dx->commit(part_, first, count * width, out);
    }
    return count;
  }

 private:
  const ConvGradients<C>& job_;
  int part_;
  const C* taps_;
  C* sums_;
  GradientWindows<C> over_dy_;
  std::optional<InputWindows<C>> over_x_;
  Scratch<C> buffer_;
};

template <class C>
SAMPAN_NOINLINE void differentiate(const ConvGradients<C>& job) {
  const ConvGeometry& geometry = job.geometry;
  const SlidingAxis& rows = geometry.rows;
  const Index channels = geometry.in_channels;
  const Index turns = std::max(rows.output(), divide_up(rows.input, rows.stride));
  const int parts = line_parts(input_windows(geometry), Groups::of(geometry));
  const WeightSums<C> sums(job.dweight != nullptr ? geometry.weight_size() : 0, parts);
  const Index tap_count = rows.taps * geometry.columns.taps;
  const Scratch<C> taps(job.dx != nullptr ? geometry.weight_size() : 0);
  if (job.dx != nullptr) transpose(channels, tap_count, job.weight, tap_count, taps.data(), channels);
  // The two gradients meet the padding at different turns, so they would not pair alike.
  const bool can_pair = lines_can_pair(geometry) && (job.dx == nullptr || job.dweight == nullptr);

  parallel_parts(parts, [&](int part) {
    GradientTurns<C> work(job, part, taps.data(), sums.cleared(part));
    CarriedSums<C> carried(sums.copy(part), 1, sums.size(), 0);
    const Range share = share_of(geometry.batch * turns, part, parts);
    for (Index turn = share.begin, taken = 1; turn < share.end; turn += taken) {
      const bool may_pair = can_pair && turn + 1 < share.end;
      if (job.dweight != nullptr) {
        carried.make_room(divide_up(geometry.columns.output(), 8));
        taken = work.add_weight_terms(turn / turns, turn % turns, may_pair);
      }
      if (job.dx != nullptr) taken = work.write_dx(turn / turns, turn % turns, may_pair);
    }
    carried.finish();
  });
  if (job.dweight != nullptr) sums.collect(channels, job.dweight);
}

}  // namespace sampan::detail::cpu::sliding
