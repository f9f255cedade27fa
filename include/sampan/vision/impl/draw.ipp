// The bodies of vision/draw.hpp.
#pragma once

#include <sampan/core/exact_math.hpp>
#include <sampan/vision/draw.hpp>

namespace sampan::detail {

/// Whole pixels; `right` and `bottom` are just outside.
struct PixelRect {
  Index left = 0;
  Index top = 0;
  Index right = 0;
  Index bottom = 0;

  Index shared_area(const PixelRect& other) const {
    return std::max<Index>(std::min(right, other.right) - std::max(left, other.left), 0) *
           std::max<Index>(std::min(bottom, other.bottom) - std::max(top, other.top), 0);
  }
};

inline void fill_pixels(vision::Image& image, const PixelRect& rect, vision::Color color) {
  for (Index y = std::max<Index>(rect.top, 0); y < std::min(rect.bottom, image.height()); ++y) {
    for (Index x = std::max<Index>(rect.left, 0); x < std::min(rect.right, image.width()); ++x) {
      image.set_pixel(x, y, color);
    }
  }
}

/// At least one pixel, unless the box has no area in the image or is not finite.
inline std::optional<PixelRect> visible_pixels(const vision::Box& box, vision::ImageSize size) {
  const std::array corners{box.xmin, box.ymin, box.xmax, box.ymax};
  if (!std::ranges::all_of(corners, [](double corner) { return is_finite(corner); })) return std::nullopt;
  const vision::Box inside = box.clipped(static_cast<double>(size.width), static_cast<double>(size.height));
  if (inside.area() == 0) return std::nullopt;
  const Index left = std::min<Index>(std::llround(inside.xmin), size.width - 1);
  const Index top = std::min<Index>(std::llround(inside.ymin), size.height - 1);
  return PixelRect{left, top, std::max<Index>(std::llround(inside.xmax), left + 1),
                   std::max<Index>(std::llround(inside.ymax), top + 1)};
}

inline void check_stroke(const char* operation, const char* option, Index value) {
  if (value >= 1 && value <= longest_image_side) return;
  fail<ValueError>(operation, ": ", option, " is ", value, ", but must be from 1 to ", longest_image_side);
}

}  // namespace sampan::detail

namespace sampan::vision {

SAMPAN_BODY void draw_box(Image& image, const Box& box, Color color, Index line_width) {
  detail::check_stroke("draw_box", "line_width", line_width);
  const std::optional<detail::PixelRect> rect = detail::visible_pixels(box, image.size());
  if (!rect) return;
  const auto [left, top, right, bottom] = *rect;
  const Index line = std::min({line_width, right - left, bottom - top});
  detail::fill_pixels(image, {left, top, right, top + line}, color);
  detail::fill_pixels(image, {left, bottom - line, right, bottom}, color);
  detail::fill_pixels(image, {left, top, left + line, bottom}, color);
  detail::fill_pixels(image, {right - line, top, right, bottom}, color);
}

SAMPAN_BODY ImageSize text_size(std::string_view text, Index scale) {
  detail::check_stroke("text_size", "scale", scale);
  return {(std::ssize(detail::glyphs_of(text)) * detail::glyph_advance + 1) * scale,
          (detail::glyph_height + 2) * scale};
}

SAMPAN_BODY void draw_text(Image& image, std::string_view text, Index x, Index y, const DrawTextOptions& options) {
  const Index scale = options.scale;
  detail::check_stroke("draw_text", "scale", scale);
  if (x >= image.width() || y >= image.height()) return;
  const ImageSize size = text_size(text, scale);
  if (options.background) detail::fill_pixels(image, {x, y, x + size.width, y + size.height}, *options.background);
  for (const char glyph : detail::glyphs_of(text)) {
    for (Index row = 0; row < detail::glyph_height; ++row) {
      for (Index column = 0; column < detail::glyph_width; ++column) {
        if (!detail::glyph_has_dot(glyph, column, row)) continue;
        const Index left = x + (column + 1) * scale;
        const Index top = y + (row + 1) * scale;
        detail::fill_pixels(image, {left, top, left + scale, top + scale}, options.color);
      }
    }
    x += detail::glyph_advance * scale;
  }
}

SAMPAN_BODY Color label_color(Index label) {
  const auto place = static_cast<std::uint32_t>(label - 1);
  // Steps of the golden ratio never repeat, but bring every fifth and eighth hue close; those differ in shade.
  const double hue = 6 * std::fmod(place * 0.6180339887498949, 1.0);
  struct Shade {
    double lowest;
    double highest;
  };
  constexpr std::array<Shade, 3> shades{{{20, 240}, {0, 150}, {125, 255}}};
  const Shade shade = shades[place / 4 % shades.size()];
  const auto channel = [&](double peak) {
    const double strength = std::clamp(2 - std::abs(std::remainder(hue - peak, 6.0)), 0.0, 1.0);
    return static_cast<std::uint8_t>(std::lround(std::lerp(shade.lowest, shade.highest, strength)));
  };
  return {channel(0), channel(2), channel(4)};
}

}  // namespace sampan::vision

namespace sampan::detail {

struct Caption {
  std::string glyphs;
  Index scale = 1;
  vision::Color background;
  PixelRect place;
};

inline std::string two_decimal_score(double score) {
  std::array<char, 320> digits{};  // enough for any double
  return {digits.data(),
          std::to_chars(digits.data(), digits.data() + digits.size(), score, std::chars_format::fixed, 2).ptr};
}

/// Shrinks the letters, and then shortens the name, until the caption fits in the image.
inline Caption fitted_caption(std::string_view name, const std::string& suffix, Index scale, vision::ImageSize room) {
  std::string glyphs = glyphs_of(name);
  const Index excess = std::ssize(glyphs) + std::ssize(suffix) - (room.width - 1) / glyph_advance;
  if (excess > 0 && glyphs.size() > 3) {
    glyphs.resize(static_cast<std::size_t>(std::max<Index>(std::ssize(glyphs) - excess - 2, 1)));
    glyphs += "..";
  }
  glyphs += suffix;
  const vision::ImageSize smallest = vision::text_size(glyphs);
  scale = std::clamp<Index>(std::min(room.width / smallest.width, room.height / smallest.height), 1, scale);
  return {glyphs, scale, {}, {}};
}

/// Above the box, inside its top, below it or inside its bottom: the first that covers least of earlier captions.
inline PixelRect caption_place(vision::ImageSize size, const PixelRect& box, vision::ImageSize room,
                               std::span<const Caption> earlier) {
  const Index left = std::max<Index>(std::min(box.left, room.width - size.width), 0);
  const auto place_at = [&](Index wanted) {
    const Index top = std::max<Index>(std::min(wanted, room.height - size.height), 0);
    return PixelRect{left, top, left + size.width, top + size.height};
  };
  const auto covered = [&](const PixelRect& place) {
    Index area = 0;
    for (const Caption& caption : earlier) area += place.shared_area(caption.place);
    return area;
  };
  return std::ranges::min(
      {place_at(box.top - size.height), place_at(box.top), place_at(box.bottom), place_at(box.bottom - size.height)},
      {}, covered);
}

inline void draw_caption(vision::Image& image, const Caption& caption) {
  const auto [red, green, blue] = caption.background;
  const bool is_light = 299 * red + 587 * green + 114 * blue > 130'000;
  const vision::Color ink = is_light ? vision::Color{0, 0, 0} : vision::Color{255, 255, 255};
  draw_text(image, caption.glyphs, caption.place.left, caption.place.top, {ink, caption.background, caption.scale});
}

}  // namespace sampan::detail

namespace sampan::vision {

SAMPAN_BODY void draw_detections(Image& image, std::span<const Detection> detections,
                                 std::span<const std::string> class_names, const DrawDetectionsOptions& options) {
  const Index mean_side = (image.width() + image.height()) / 2;
  const Index line_width = options.line_width.value_or(std::max<Index>((mean_side + 150) / 300, 1));
  const Index text_scale = options.text_scale.value_or(std::max<Index>((mean_side + 250) / 400, 1));
  detail::check_stroke("draw_detections", "line_width", line_width);
  detail::check_stroke("draw_detections", "text_scale", text_scale);
  detail::check_score_threshold("draw_detections", "min_score", options.min_score);

  std::vector<Detection> shown;
  for (const Detection& found : detections) {
    if (!class_names.empty() && (found.label < 0 || found.label >= std::ssize(class_names))) {
      detail::fail<ValueError>("draw_detections: detection ", &found - detections.data(), " has the label ",
                               found.label, ", but there are ", class_names.size(),
                               " class names; give one for each label, the background's first");
    }
    if (found.score >= options.min_score && detail::visible_pixels(found.box, image.size())) shown.push_back(found);
  }
  std::ranges::stable_sort(shown, std::ranges::greater{}, &Detection::score);

  std::vector<detail::Caption> captions;
  for (const Detection& found : shown) {
    const std::string name =
        class_names.empty() ? detail::text(found.label) : class_names[static_cast<std::size_t>(found.label)];
    const std::string suffix = options.show_scores ? ' ' + detail::two_decimal_score(found.score) : "";
    detail::Caption caption = detail::fitted_caption(name, suffix, text_scale, image.size());
    caption.background = label_color(found.label);
    caption.place = detail::caption_place(text_size(caption.glyphs, caption.scale),
                                          *detail::visible_pixels(found.box, image.size()), image.size(), captions);
    captions.push_back(std::move(caption));
  }
  // Every box before any caption, so that no line crosses out a word.
  for (std::size_t i = shown.size(); i-- > 0;) draw_box(image, shown[i].box, captions[i].background, line_width);
  for (std::size_t i = shown.size(); i-- > 0;) detail::draw_caption(image, captions[i]);
}

}  // namespace sampan::vision
