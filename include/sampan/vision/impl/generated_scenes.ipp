// The bodies of vision/generated_scenes.hpp.
#pragma once

#include <sampan/vision/generated_scenes.hpp>

namespace sampan::detail {

inline constexpr Index smallest_scene_side = 16;

inline void check_scene_size(const char* operation, vision::ImageSize size) {
  check_image_size(operation, size.width, size.height);
  if (std::min(size.width, size.height) >= smallest_scene_side) return;
  fail<ValueError>(operation, ": the size is ", size.width, "x", size.height, ", but shapes need sides of at least ",
                   smallest_scene_side, " pixels");
}

/// Dark, so that every shape stands out: no channel is above 112.
inline void paint_scene_background(vision::Image& image, UniformDraws& draws) {
  std::array<double, 3> base{};
  for (double& level : base) level = draws.between(40, 76);
  const double across = draws.between(-24, 24) / static_cast<double>(image.width());
  const double down = draws.between(-24, 24) / static_cast<double>(image.height());
  for (Index y = 0; y < image.height(); ++y) {
    std::uint8_t* pixel = image.row(y);
    for (Index x = 0; x < image.width(); ++x) {
      const double shade = across * static_cast<double>(2 * x - image.width()) / 2 +
                           down * static_cast<double>(2 * y - image.height()) / 2 + draws.between(-12, 12);
      for (const double level : base) *pixel++ = static_cast<std::uint8_t>(level + shade);
    }
  }
}

/// Whether the point, given in the unit square of a shape's box, is part of the shape.
inline bool scene_shape_covers(Index label, double x, double y) {
  if (label == 1) return (x - 0.5) * (x - 0.5) + (y - 0.5) * (y - 0.5) <= 0.25;
  return label == 2 || std::abs(x - 0.5) <= y / 2;
}

/// In a colour with some channel of 190 or more. Edges are smoothed by looking at four points of each pixel.
inline void paint_scene_shape(vision::Image& image, const vision::Region& region, Index label, UniformDraws& draws) {
  std::array<double, 3> color{};
  for (double& level : color) level = draws.between(30, 255);
  const Index bright = draws.below(3);
  color[bright] = draws.between(190, 255);
  const auto side = static_cast<double>(region.width);
  for (Index y = 0; y < region.height; ++y) {
    std::uint8_t* pixel = image.row(region.top + y) + 3 * region.left;
    for (Index x = 0; x < region.width; ++x) {
      double covered = 0;
      for (const double down : {0.25, 0.75}) {
        for (const double across : {0.25, 0.75}) {
          if (scene_shape_covers(label, (static_cast<double>(x) + across) / side,
                                 (static_cast<double>(y) + down) / side)) {
            covered += 0.25;
          }
        }
      }
      for (const double level : color) {
        *pixel = static_cast<std::uint8_t>(*pixel + covered * (level - *pixel));
        ++pixel;
      }
    }
  }
}

inline std::string scene_as_voc(const vision::LabeledImage& scene, const std::string& file_name) {
  const std::vector<std::string> classes = vision::scene_classes();
  std::string xml = text("<annotation>\n  <filename>", file_name, "</filename>\n  <size><width>", scene.image.width(),
                         "</width><height>", scene.image.height(), "</height><depth>3</depth></size>\n");
  for (const vision::Object& object : scene.objects) {
    const auto whole = [](double corner) { return static_cast<Index>(corner); };
    xml += text("  <object>\n    <name>", classes[object.label], "</name>\n    <difficult>0</difficult>\n",
                "    <bndbox><xmin>", whole(object.box.xmin), "</xmin><ymin>", whole(object.box.ymin), "</ymin><xmax>",
                whole(object.box.xmax), "</xmax><ymax>", whole(object.box.ymax), "</ymax></bndbox>\n  </object>\n");
  }
  return xml + "</annotation>\n";
}

}  // namespace sampan::detail

namespace sampan::vision {

SAMPAN_BODY LabeledImage generate_scene(std::uint64_t seed, Index index, ImageSize size) {
  detail::check_scene_size("generate_scene", size);
  // No run reaches this call of a step, so a model with the same seed shares no numbers with its data.
  detail::UniformDraws draws({seed, static_cast<std::uint64_t>(index), ~std::uint64_t{0}});
  LabeledImage scene{Image::uninitialized(size.width, size.height), {}};
  detail::paint_scene_background(scene.image, draws);

  const auto shorter = static_cast<double>(std::min(size.width, size.height));
  const auto wanted = static_cast<std::size_t>(1 + draws.below(3));
  for (int attempt = 0; attempt < 40 && scene.objects.size() < wanted; ++attempt) {
    const auto side = static_cast<Index>(std::lround(draws.between(0.2, 0.55) * shorter));
    const Region region{draws.below(size.width - side + 1), draws.below(size.height - side + 1), side, side};
    const Box box = detail::box_of_region(region);
    const auto overlaps = [&](const Object& other) { return iou(box, other.box) > 0; };
    if (std::any_of(scene.objects.begin(), scene.objects.end(), overlaps)) continue;
    scene.objects.push_back({box, 1 + draws.below(3)});
    detail::paint_scene_shape(scene.image, region, scene.objects.back().label, draws);
  }
  return scene;
}

SAMPAN_BODY void write_scenes(const std::filesystem::path& folder, Index count, ImageSize size, std::uint64_t seed) {
  detail::check_scene_size("write_scenes", size);
  if (count < 0) detail::fail<ValueError>("write_scenes: count is ", count, ", but must not be negative");
  for (Index index = 0; index < count; ++index) {
    const LabeledImage scene = generate_scene(seed, index, size);
    const std::string number = detail::text(index);
    const std::string stem = "scene_" + std::string(5 - std::min<std::size_t>(number.size(), 5), '0') + number;
    write_image(folder / (stem + ".jpg"), scene.image);
    const std::string xml = detail::scene_as_voc(scene, stem + ".jpg");
    io::AtomicFile file(folder / (stem + ".xml"));
    file.write(std::as_bytes(std::span(xml)));
    file.commit();
  }
}

}  // namespace sampan::vision
