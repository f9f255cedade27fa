// Drawing boxes, text and detections on an image. Whatever falls outside the image is left out.
#pragma once
#include <sampan/core/begin_header.inc>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <sampan/vision/detection/box.hpp>
#include <sampan/vision/image.hpp>
#include <sampan/vision/images/font.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sampan::vision {

/// Outlines the part of `box` that is in the image, from its edges inwards. A box that has no area there, or is not
/// finite, is not drawn.
void draw_box(Image& image, const Box& box, Color color, Index line_width = 1);

/// Options of draw_text.
struct DrawTextOptions {
  Color color{255, 255, 255};
  std::optional<Color> background{};
  Index scale = 1;  ///< pixels to a dot of the font
};

/// What draw_text covers: the characters, and a margin of one dot around them.
ImageSize text_size(std::string_view text, Index scale = 1);

/// One line of UTF-8, with its top left corner at (x, y). A character that is not printable ASCII is an empty box.
void draw_text(Image& image, std::string_view text, Index x, Index y, const DrawTextOptions& options = {});

/// The colour that draw_detections gives a label. Neighbouring labels are far apart in hue.
Color label_color(Index label);

/// Options of draw_detections.
struct DrawDetectionsOptions {
  double min_score = 0;  ///< from 0 to 1; detections that score less are left out
  bool show_scores = true;
  std::optional<Index> line_width{};  ///< by default, it follows the size of the image
  std::optional<Index> text_scale{};  ///< likewise
};

/// Draws each box, which is in pixels, in its label's colour and with a caption such as "dog 0.87". `class_names` is
/// indexed by label; if it is empty, captions give the label's number. Higher scores are drawn over lower ones. A
/// caption stays in the picture, shrinking and then shortening if it must, and moves to another edge of its box to
/// avoid those with higher scores.
void draw_detections(Image& image, std::span<const Detection> detections, std::span<const std::string> class_names,
                     const DrawDetectionsOptions& options = {});

}  // namespace sampan::vision

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/impl/draw.ipp>
#endif

#include <sampan/core/end_header.inc>
