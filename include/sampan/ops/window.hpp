// The window of a convolution or a pooling.
#pragma once

#include <concepts>
#include <sampan/core/shape.hpp>
#include <sampan/engine/problems/window.hpp>

namespace sampan {

/// A value for each spatial axis: `3`, or `{3, 1}` for rows and columns.
struct Size2d {
  Index rows;
  Index columns;

  constexpr Size2d(Index both) : rows(both), columns(both) {}
  constexpr Size2d(Index along_rows, Index along_columns) : rows(along_rows), columns(along_columns) {}
  friend constexpr bool operator==(const Size2d&, const Size2d&) = default;
};

/// As in `Window{.size = 3, .stride = 2, .padding = 1}`. Layers take it as a template argument, so that the compiler
/// knows their output's extents.
struct Window {
  Size2d size = 1;
  Size2d stride = 0;  ///< zero is the usual one: 1 for a convolution, and `size` for a pooling
  Size2d padding = 0;
  Size2d dilation = 1;
};

/// A Window, or just its size.
template <class W>
concept WindowOrSize = std::same_as<std::remove_cv_t<W>, Window> || std::integral<W>;

namespace diagnostic {
struct ChannelsLastImage;
}

namespace detail {

/// With its stride filled in.
template <WindowOrSize W>
constexpr Window complete_window(const W& given, bool pools) {
  Window window;
  if constexpr (std::integral<W>) {
    window.size = static_cast<Index>(given);
  } else {
    window = given;
  }
  if (window.stride == Size2d(0)) window.stride = pools ? window.size : Size2d(1);
  return window;
}

constexpr SlidingAxis along_rows(const Window& window, Index input) {
  return {input, window.size.rows, window.stride.rows, window.padding.rows, window.dilation.rows};
}
constexpr SlidingAxis along_columns(const Window& window, Index input) {
  return {input, window.size.columns, window.stride.columns, window.padding.columns, window.dilation.columns};
}

constexpr bool is_valid(const SlidingAxis& axis) {
  return axis.taps > 0 && axis.stride > 0 && axis.padding >= 0 && axis.dilation > 0;
}
constexpr bool fits(const SlidingAxis& axis) { return axis.input > 0 && axis.input + 2 * axis.padding >= axis.span(); }

void check_window(const char* operation, const Window& window, const Dims& image);

/// The shape that a complete window makes of images `S`.
template <class S, Window W, Index Channels>
struct SlidRule {
  static constexpr Dims dims() {
    require_rank<diagnostic::ChannelsLastImage, 4, S::rank>();
    constexpr SlidingAxis rows = along_rows(W, S::dims()[1]);
    constexpr SlidingAxis columns = along_columns(W, S::dims()[2]);
    static_assert(is_valid(rows) && is_valid(columns),
                  "size, stride and dilation must be positive, and padding not negative");
    static_assert((rows.input == dyn || fits(rows)) && (columns.input == dyn || fits(columns)),
                  "the window does not fit the image; images are [batch, height, width, channels]");
    return {S::dims()[0], rows.input == dyn ? dyn : rows.output(), columns.input == dyn ? dyn : columns.output(),
            Channels};
  }
};

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/ops/impl/window.ipp>
#endif
