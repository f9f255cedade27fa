// The kernels that slide a depthwise filter along a line. A register of channels keeps its taps in registers all the
// way, so each input is loaded once for a whole row of taps, and padding is a step at which nothing is loaded.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <sampan/engine/cpu/depthwise.hpp>
#include <vector>

namespace sampan::detail::cpu {

/// At which steps along a line the pixels of an array take their turns.
struct Turns {
  Index first;
  Index spacing;
  Index count;

  Index last() const { return first + (count - 1) * spacing; }
};

/// The offsets of a step's input pixel, and of the windows that begin and end there. Negative if there is none.
struct LineStep {
  Index input;
  Index beginning;
  Index ending;
};

/// Consecutive taps of each row: 3, 4, 5 or 7, the widths that have a kernel.
struct LineSegment {
  /// The windows begin at step 0.
  SAMPAN_NOINLINE LineSegment(Turns inputs, const Turns& windows, Index first, Index count, Index channels)
      : first_tap(first), width(count) {
    inputs.first -= first_tap;
    const Index start = std::min<Index>(inputs.first, 0);
    steps.assign(static_cast<std::size_t>(std::max(inputs.last(), windows.last() + width - 1) + 1 - start),
                 {-1, -1, -1});
    LineStep* const step = steps.data() - start;
    for (Index i = 0; i < inputs.count; ++i) step[inputs.first + i * inputs.spacing].input = i * channels;
    for (Index i = 0; i < windows.count; ++i)
      step[i * windows.spacing].beginning = step[i * windows.spacing + width - 1].ending = i * channels;
    // A pixel that no window reads would still be multiplied by zero, and could be a NaN.
    Index covered = 0;
    for (LineStep& each : steps) {
      covered = each.beginning >= 0 ? width : covered - 1;
      if (covered <= 0) each.input = -1;
    }
  }

  Index first_tap;
  Index width;
  std::vector<LineStep> steps;  ///< as a table, they leave the kernels few counters to keep in registers
};

/// Covers a filter that is at least three taps wide.
inline std::vector<LineSegment> segments_of(const Turns& inputs, const Turns& windows, Index width, Index channels) {
  std::vector<LineSegment> segments;
  for (Index first = 0; first < width; first += segments.back().width) {
    const Index left = width - first;
    const Index widest = left == 8 || left == 9 ? 5 : 7;  // what is left over needs a kernel too
    segments.emplace_back(inputs, windows, first, left == 6 ? 3 : std::min(left, widest), channels);
  }
  return segments;
}

/// A line of windows, each of which has the inputs of consecutive steps under its taps.
template <class C>
struct DepthwiseLine {
  static constexpr Index most_rows = 32;

  struct Row {
    const C* inputs;
    Index first_tap;  ///< its offset among the taps
  };

  Index channels;
  Index tap_stride;
  std::vector<LineSegment> segments;
  Index row_count = 0;
  std::array<Row, most_rows> rows{};  ///< those that are not padding
  std::array<ByteRange, 3> ahead{};   ///< to prefetch meanwhile; only the first cannot be empty
};

/// Prefetches three ranges side by side, at the pace of the longest, and up to `Lines` cache lines of each in a step.
template <int Lines>
class LinePrefetcher {
 public:
  SAMPAN_INLINE LinePrefetcher(const std::array<ByteRange, 3>& ahead, Index steps)
      : first_(ahead[0].address),
        to_second_(ahead[1].bytes > 0 ? ahead[1].address - first_ : 0),
        to_third_(ahead[2].bytes > 0 ? ahead[2].address - first_ : 0) {
    const Index longest = std::max(ahead[0].bytes, std::max(ahead[1].bytes, ahead[2].bytes));
    stride_ = static_cast<std::uintptr_t>(std::min(divide_up(longest, steps), Lines * cache_line));
  }

  SAMPAN_INLINE void step() {
    ask(first_);
    if (to_second_ != 0) ask(first_ + to_second_);
    if (to_third_ != 0) ask(first_ + to_third_);
    first_ += stride_;
  }

 private:
  SAMPAN_INLINE static void ask(std::uintptr_t address) {
    SAMPAN_UNROLL
    for (int line = 0; line < Lines; ++line) prefetch_line(address + line * cache_line);
  }

  std::uintptr_t first_;
  std::uintptr_t to_second_;
  std::uintptr_t to_third_;
  std::uintptr_t stride_;
};

/// Makes room at the start of `values`, and drops its last.
template <class L, int Count>
SAMPAN_INLINE void shift_in(L (&values)[Count], const L& first) {
  SAMPAN_UNROLL
  for (int j = Count - 1; j > 0; --j) values[j] = values[j - 1];
  values[0] = first;
}

/// Loads each register k of each row's input pixel once, and calls `body(value, line * registers + k, k, i)` for each
/// line that has it under its row of taps i.
template <class L, int Height, int Lines, class C, class Channels, class Body>
SAMPAN_INLINE void for_each_tap_row(const C* const* inputs, Index at, const Channels& channels, const Body& body) {
  constexpr int count = Channels::width;
  SAMPAN_UNROLL
  for (int n = 0; n < (Height + Lines - 1) * count; ++n) {
    const L value = held(channels.load(inputs[n / count] + at, n % count));
    SAMPAN_UNROLL
    for (int line = 0; line < Lines; ++line) {
      const int i = n / count - line;
      if (i >= 0 && i < Height) body(value, line * count + n % count, n % count, i);
    }
  }
}

/// Writes each window's sum of products to `out`. With two `Lines`, the second reads each row's successor.
template <class C, int Lines = 1>
struct SumWindows {
  static constexpr int tap_arrays = 1;
  static constexpr bool only_reads_taps = true;
  static constexpr int lines = Lines;
  const C* taps;
  C* out[Lines];

  template <class L, int Height, int Width, class Channels, class Prefetcher>
  SAMPAN_INLINE void pass(const DepthwiseLine<C>& line, const LineSegment& segment, Index first_row,
                          const Channels& channels, Prefetcher& prefetcher) const {
    constexpr int count = Channels::width;
    const auto* const row = line.rows.data() + first_row;
    const C* inputs[Height + Lines - 1];
    L weights[count][Height][Width];
    L sums[Lines * count][Width];  // of the windows that have this step under their tap j
    SAMPAN_UNROLL
    for (int i = 0; i < Height + Lines - 1; ++i) inputs[i] = row[i].inputs + channels.first;
    SAMPAN_UNROLL
    for (int n = 0; n < Lines * count * Width; ++n) sums[n / Width][n % Width] = L(0);
    SAMPAN_UNROLL
    for (int i = 0; i < Height; ++i) {
      const C* const first = taps + row[i].first_tap + segment.first_tap * line.tap_stride + channels.first;
      SAMPAN_UNROLL
      for (int n = 0; n < count * Width; ++n)
        weights[n / Width][i][n % Width] = channels.load(first + n % Width * line.tap_stride, n / Width);
    }
    const bool adds = Lines == 1 && (first_row > 0 || segment.first_tap > 0);
    for (const LineStep& step : segment.steps) {
      prefetcher.step();
      if (const Index at = step.input; at >= 0) [[likely]] {
        for_each_tap_row<L, Height, Lines>(inputs, at, channels,
                                           [&](const L& value, int to, int k, int i) SAMPAN_INLINE_LAMBDA {
                                             SAMPAN_UNROLL
                                             for (int j = 0; j < Width; ++j)
                                               sums[to][j] = fma(value, weights[k][i][j], sums[to][j]);
                                           });
      }
      if (const Index at = step.ending; at >= 0) [[likely]] {
        SAMPAN_UNROLL
        for (int n = 0; n < Lines * count; ++n) {
          C* const result = out[n / count] + channels.first + at;
          if (adds) sums[n][Width - 1] += channels.load(result, n % count);
          channels.store(result, n % count, sums[n][Width - 1]);
        }
      }
      SAMPAN_UNROLL
      for (int n = 0; n < Lines * count; ++n) shift_in(sums[n], L(0));
    }
  }
};

/// Adds to each tap's sum the products of its inputs with the windows' gradients.
template <class C, int Lines = 1>
struct SumTaps {
  static constexpr int tap_arrays = 1;
  static constexpr bool only_reads_taps = false;
  static constexpr int lines = Lines;
  C* taps;
  const C* gradients[Lines];

  template <class L, int Height, int Width, class Channels, class Prefetcher>
  SAMPAN_INLINE void pass(const DepthwiseLine<C>& line, const LineSegment& segment, Index first_row,
                          const Channels& channels, Prefetcher& prefetcher) const {
    constexpr int count = Channels::width;
    const auto* const row = line.rows.data() + first_row;
    const C* inputs[Height + Lines - 1];
    L sums[count * Height][Width];
    L factors[Lines * count][Width];  // the gradients of the windows that have this step under their tap j
    SAMPAN_UNROLL
    for (int i = 0; i < Height + Lines - 1; ++i) inputs[i] = row[i].inputs + channels.first;
    SAMPAN_UNROLL
    for (int j = 0; j < Width; ++j) {
      SAMPAN_UNROLL
      for (int n = 0; n < count * Height; ++n) sums[n][j] = L(0);
      SAMPAN_UNROLL
      for (int n = 0; n < Lines * count; ++n) factors[n][j] = L(0);
    }
    for (const LineStep& step : segment.steps) {
      prefetcher.step();
      SAMPAN_UNROLL
      for (int n = 0; n < Lines * count; ++n) {
        const C* const windows = gradients[n / count] + channels.first;
        shift_in(factors[n], step.beginning >= 0 ? channels.load(windows + step.beginning, n % count) : L(0));
      }
      if (const Index at = step.input; at >= 0) [[likely]] {
        for_each_tap_row<L, Height, Lines>(
            inputs, at, channels, [&](const L& value, int from, int k, int i) SAMPAN_INLINE_LAMBDA {
              SAMPAN_UNROLL
              for (int j = 0; j < Width; ++j)
                sums[k * Height + i][j] = fma(value, factors[from][j], sums[k * Height + i][j]);
            });
      }
    }
    SAMPAN_UNROLL
    for (int n = 0; n < count * Height; ++n) {
      SAMPAN_UNROLL
      for (int j = 0; j < Width; ++j) {
        C* const tap = taps + row[n % Height].first_tap + (segment.first_tap + j) * line.tap_stride + channels.first;
        channels.store(tap, n / Height, channels.load(tap, n / Height) + sums[n][j]);
      }
    }
  }
};

/// The channels of a pass, from `first` on. The loads and stores take pointers to that one.
template <class Columns>
struct ChannelsFrom : Columns {
  Index first;
};

template <int Width, class C, class Kernel>
void slide_with_width(const DepthwiseLine<C>& line, const LineSegment& segment, const Kernel& shared_kernel) {
  with_lanes<C>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    // A square of taps makes one pass if the registers hold it, and otherwise each row makes its own. Two registers of
    // channels at once reach twice as many cache sets, which counts when pixels are a power of two apart.
    constexpr int squares = (L::registers - 2) / (Kernel::tap_arrays * Width * (Width + 1));
    // AVX2 needs two registers to use a whole cache line, and can multiply by taps that spill to the stack.
    constexpr bool spills = L::width == 8 && Kernel::only_reads_taps;
    constexpr int height = squares > 0 || (spills && Width <= 5) ? Width : 1;
    constexpr int count = squares > 1 || spills ? 2 : 1;
    const Kernel kernel = shared_kernel;
    const Index tall = line.row_count / height * height;
    const Index wide = line.channels / (count * L::width);
    const Index runs = wide + divide_up(line.channels % (count * L::width), L::width);
    LinePrefetcher<divide_up(count * Kernel::lines * L::width, 16)> prefetcher(
        line.ahead, runs * (tall / height + line.row_count - tall) * std::ssize(segment.steps));
    const auto cover = [&](const auto& channels) SAMPAN_INLINE_LAMBDA {
      Index row = 0;
      if constexpr (height > 1) {
        for (; row < tall; row += height)
          kernel.template pass<L, height, Width>(line, segment, row, channels, prefetcher);
      }
      if constexpr (Kernel::lines == 1) {
        for (; row < line.row_count; ++row) kernel.template pass<L, 1, Width>(line, segment, row, channels, prefetcher);
      }
    };
    Index first = 0;
    for (; first < wide * count * L::width; first += count * L::width)
      cover(ChannelsFrom<Registers<L, count>>{{0, count * L::width}, first});
    if constexpr (L::width > 1) {
      for (; first < line.channels; first += L::width)
        cover(ChannelsFrom<OneRegister<L>>{{{0, std::min<Index>(L::width, line.channels - first)}}, first});
    }
  });
}

/// `kernel` is SumWindows or SumTaps. The line has a row at least.
template <class C, class Kernel>
SAMPAN_NOINLINE void slide(const DepthwiseLine<C>& line, const Kernel& kernel) {
  for (const LineSegment& segment : line.segments) {
    if (segment.width == 3) slide_with_width<3>(line, segment, kernel);
    if (segment.width == 4) slide_with_width<4>(line, segment, kernel);
    if (segment.width == 5) slide_with_width<5>(line, segment, kernel);
    if (segment.width == 7) slide_with_width<7>(line, segment, kernel);
  }
}

/// Two lines under a 3x3 filter share two of their four rows, which `line` has. Its `row_count` is still three.
template <class C, class Kernel>
SAMPAN_NOINLINE void slide_two(const DepthwiseLine<C>& line, const Kernel& kernel) {
  slide_with_width<3>(line, line.segments.front(), kernel);
}

}  // namespace sampan::detail::cpu
