#include <algorithm>
#include <cstdlib>
#include <limits>
#include <random>
#include <sampan/vision/draw.hpp>
#include <set>
#include <string>
#include <vector>

#include "support/catch.hpp"

using namespace sampan;

namespace {

constexpr vision::Color drawing_white{255, 255, 255};
constexpr vision::Color drawing_paper{100, 100, 100};

/// A line for each row, with '#' for white.
std::string as_dots(const vision::Image& image) {
  std::string dots;
  for (Index y = 0; y < image.height(); ++y) {
    for (Index x = 0; x < image.width(); ++x) dots += image.pixel(x, y) == drawing_white ? '#' : '.';
    dots += '\n';
  }
  return dots;
}

std::string outlined_dots(const vision::Box& box, Index line_width = 1) {
  vision::Image image(6, 5);
  vision::draw_box(image, box, drawing_white, line_width);
  return as_dots(image);
}

vision::Image written_image(const std::string& text, const vision::DrawTextOptions& options = {}) {
  const vision::ImageSize size = vision::text_size(text, options.scale);
  vision::Image image(size.width, size.height);
  vision::draw_text(image, text, 0, 0, options);
  return image;
}

/// Whether the whole caption can be seen somewhere, in black or white on the label's colour.
bool shows_caption(const vision::Image& image, const std::string& text, Index label, Index scale = 1) {
  for (const vision::Color ink : {drawing_white, vision::Color{}}) {
    const vision::Image caption = written_image(text, {ink, vision::label_color(label), scale});
    for (Index y = 0; y + caption.height() <= image.height(); ++y) {
      for (Index x = 0; x + caption.width() <= image.width(); ++x) {
        Index row = 0;
        while (row < caption.height() && std::equal(caption.row(row), caption.row(row + 1), image.row(y + row) + 3 * x))
          ++row;
        if (row == caption.height()) return true;
      }
    }
  }
  return false;
}

const std::vector<std::string> drawn_names{"background", "dog", "cat", "a class with a very long name"};

vision::Image with_detections(Index width, Index height, const std::vector<vision::Detection>& detections,
                              const vision::DrawDetectionsOptions& options = {}) {
  vision::Image image(width, height, drawing_paper);
  vision::draw_detections(image, detections, drawn_names, options);
  return image;
}

}  // namespace

TEST_CASE("A box is outlined from its edges inwards, and clipped to the image") {
  CHECK(outlined_dots({1, 1, 5, 4}) == "......\n.####.\n.#..#.\n.####.\n......\n");
  CHECK(outlined_dots({0.6, 1.4, 4.6, 3.9}) == outlined_dots({1, 1, 5, 4}));
  CHECK(outlined_dots({0, 0, 6, 5}, 2) == "######\n######\n##..##\n######\n######\n");
  CHECK(outlined_dots({1, 1, 4, 3}, 9) == "......\n.###..\n.###..\n......\n......\n");
  CHECK(outlined_dots({-1e300, 2, 3, 1e300}) == "......\n......\n###...\n#.#...\n###...\n");
  CHECK(outlined_dots({5.8, 4.8, 5.9, 4.9}) == "......\n......\n......\n......\n.....#\n");
  CHECK_THROWS_WITH(outlined_dots({1, 1, 5, 4}, 0), ContainsSubstring("line_width is 0"));
}

TEST_CASE("A box outside the image, without area or not finite draws nothing") {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  constexpr double infinity = std::numeric_limits<double>::infinity();
  for (const vision::Box& box : std::vector<vision::Box>{
           {70, 0, 90, 9}, {-9, -9, -1, -1}, {9, 9, 3, 3}, {4, 4, 4, 4}, {nan, 1, 9, 9}, {1, 1, infinity, 9}}) {
    CHECK(with_detections(70, 30, {{box, 1, 0.5}}) == vision::Image(70, 30, drawing_paper));
  }
  vision::Image empty;
  vision::draw_detections(empty, std::vector<vision::Detection>{{{0, 0, 9, 9}, 1, 1}}, {});
  vision::draw_text(empty, "text", -3, -3);
  CHECK(empty.empty());
}

TEST_CASE("Text is drawn dot for dot, at any scale and place") {
  const vision::Image text = written_image("Ty");
  CHECK(as_dots(text) ==
        ".............\n"
        ".#####.......\n"
        "...#.........\n"
        "...#...#...#.\n"
        "...#...#...#.\n"
        "...#...#...#.\n"
        "...#...#...#.\n"
        "...#....####.\n"
        "...........#.\n"
        "........###..\n"
        ".............\n");
  vision::Image window(20, 15);
  vision::draw_text(window, "Ty", -7, -5, {.scale = 3});
  vision::Image expected(20, 15);
  for (Index y = 0; y < 15; ++y) {
    for (Index x = 0; x < 20; ++x) expected.set_pixel(x, y, text.pixel((x + 7) / 3, (y + 5) / 3));
  }
  for (const Index far : {std::numeric_limits<Index>::min(), std::numeric_limits<Index>::max()}) {
    vision::draw_text(window, "far", far, far, {.background = drawing_white});
  }
  CHECK(window == expected);
}

TEST_CASE("Each printable character has its own glyph, and every other one placeholder") {
  std::set<std::string> glyphs{as_dots(written_image("é"))};
  for (char letter = ' '; letter <= '~'; ++letter) glyphs.insert(as_dots(written_image({letter})));
  CHECK(glyphs.size() == 96);
  CHECK(written_image("a犬🐕\n\xffz") == written_image("aééééz"));
}

TEST_CASE("Labels have colours of their own") {
  int nearest = 1000;
  std::set<int> colors;
  for (Index label = 0; label <= 200; ++label) {
    const vision::Color a = vision::label_color(label);
    colors.insert(a.red << 16 | a.green << 8 | a.blue);
    for (Index other = 1; other < label && label <= 12; ++other) {
      const vision::Color b = vision::label_color(other);
      nearest = std::min(nearest, std::abs(a.red - b.red) + std::abs(a.green - b.green) + std::abs(a.blue - b.blue));
    }
  }
  CHECK(colors.size() == 201);
  CHECK(nearest > 100);
}

TEST_CASE("A detection is a box in its label's colour, under its name and score") {
  vision::Image expected(100, 60, drawing_paper);
  vision::draw_box(expected, {20, 25, 60, 50}, vision::label_color(2));
  vision::draw_text(expected, "cat 0.87", 20, 14, {.background = vision::label_color(2)});
  const std::vector<vision::Detection> found{{{20, 25, 60, 50}, 2, 0.866}, {{5, 5, 15, 15}, 1, 0.3}};
  CHECK(with_detections(100, 60, found, {.min_score = 0.5}) == expected);
  CHECK_THROWS_WITH(with_detections(100, 60, found, {.min_score = 50}), ContainsSubstring("min_score is 50"));
  CHECK(shows_caption(with_detections(100, 60, found, {.show_scores = false}), "dog", 1));

  vision::Image unnamed(100, 60);
  vision::draw_detections(unnamed, found, {});
  CHECK(shows_caption(unnamed, "2 0.87", 2));

  vision::Image untouched = expected;
  CHECK_THROWS_WITH(
      vision::draw_detections(untouched, std::vector<vision::Detection>{found[1], {{}, 4, 1}}, drawn_names),
      ContainsSubstring("detection 1 has the label 4, but there are 4 class names"));
  CHECK(untouched == expected);
}

TEST_CASE("Captions stay whole: inside the picture, off each other and over other boxes") {
  std::mt19937 random(3);
  for (int round = 0; round < 30; ++round) {
    const double x = static_cast<double>(random() % 90) - 20;
    const double y = static_cast<double>(random() % 60) - 20;
    CAPTURE(x, y);
    CHECK(shows_caption(with_detections(70, 40, {{{x, y, x + 21, y + 21}, 1, 1}}), "dog 1.00", 1));
  }
  const vision::Image crowded = with_detections(90, 60, {{{9, 20, 50, 45}, 1, 0.5}, {{12, 18, 40, 45}, 2, 0.9}});
  CHECK(shows_caption(crowded, "dog 0.50", 1));
  CHECK(shows_caption(crowded, "cat 0.90", 2));
  CHECK(shows_caption(with_detections(91, 40, {{{9, 20, 50, 35}, 3, 0.5}}, {.text_scale = 3}), "a class .. 0.50", 3));
}

TEST_CASE("Lines and letters grow with the picture") {
  const vision::Image large = with_detections(1400, 1000, {{{100, 33, 400, 300}, 1, 0.5}});
  CHECK(large.pixel(103, 200) == vision::label_color(1));
  CHECK(large.pixel(104, 200) == drawing_paper);
  CHECK(shows_caption(large, "dog 0.50", 1, 3));
}
