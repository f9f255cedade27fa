// The bodies of vision/priors.hpp.
#pragma once

#include <sampan/vision/priors.hpp>

namespace sampan::detail {

/// Recipes pass the input's side a little, as SSD300's 315 pixels do. A size beyond this one was given in pixels.
inline constexpr double largest_prior_size = 2;

}  // namespace sampan::detail

namespace sampan::vision {

SAMPAN_BODY PriorShapes prior_shapes(const PriorOptions& options) {
  const double side = options.min_size;
  if (!(detail::is_finite(side) && side > 0)) {
    detail::fail<ValueError>("prior_shapes: min_size must be a positive fraction of the input's side, but it is ",
                             side);
  }
  if (options.max_size && !(detail::is_finite(*options.max_size) && *options.max_size > side)) {
    detail::fail<ValueError>("prior_shapes: max_size must be above min_size, ", side, ", but it is ",
                             *options.max_size);
  }
  if (const double largest = options.max_size.value_or(side); largest > detail::largest_prior_size) {
    detail::fail<ValueError>("prior_shapes: sizes are fractions of the input's side, but one is ", largest,
                             "; divide pixels by that side, as in 60.0 / 300");
  }
  std::vector<double> ratios{1};
  for (const double ratio : options.aspect_ratios) {
    if (!(detail::is_finite(ratio) && ratio > 0))
      detail::fail<ValueError>("prior_shapes: an aspect ratio must be positive, but one is ", ratio);
    if (std::any_of(ratios.begin(), ratios.end(), [=](double known) { return std::abs(known - ratio) < 1e-6; }))
      continue;
    ratios.push_back(ratio);
    if (options.flip) ratios.push_back(1 / ratio);
  }
  PriorShapes shapes;
  for (const double ratio : ratios) shapes.push_back({side * std::sqrt(ratio), side / std::sqrt(ratio)});
  if (options.max_size) {
    const double larger = std::sqrt(side * *options.max_size);
    shapes.insert(options.square_second ? shapes.begin() + 1 : shapes.end(), {larger, larger});
  }
  return shapes;
}

SAMPAN_BODY std::vector<PriorShapes> mobilenet_ssd_priors() {
  const auto between = [](double least, double most) {
    return prior_shapes({.min_size = least / 300, .max_size = most / 300, .aspect_ratios = {2, 3}});
  };
  return {prior_shapes({.min_size = 60.0 / 300, .aspect_ratios = {2}}),
          between(105, 150),
          between(150, 195),
          between(195, 240),
          between(240, 285),
          between(285, 300)};
}

}  // namespace sampan::vision

namespace sampan::detail {

/// A shape, and where its centre lies in a cell, from 0 to 1.
struct PlacedPrior {
  vision::PriorShape shape;
  double across;
  double down;
};

/// The copies of a shape fill, row by row, the squarest grid that has as many cells.
inline std::vector<PlacedPrior> placed_priors(const vision::PriorShapes& shapes) {
  std::vector<PlacedPrior> placed;
  for (auto shape = shapes.begin(); shape != shapes.end(); ++shape) {
    const Index earlier = std::count(shapes.begin(), shape, *shape);
    const Index copies = earlier + std::count(shape, shapes.end(), *shape);
    auto rows = static_cast<Index>(std::sqrt(copies));
    while (copies % rows != 0) --rows;
    const Index columns = copies / rows;
    const auto middle = [](Index cell, Index cells) {
      return (static_cast<double>(cell) + 0.5) / static_cast<double>(cells);
    };
    placed.push_back({*shape, middle(earlier % columns, columns), middle(earlier / columns, rows)});
  }
  return placed;
}

}  // namespace sampan::detail

namespace sampan::vision {

SAMPAN_BODY Tensor<Shape<dyn, 4>> prior_boxes(std::span<const PriorShapes> levels, std::span<const Size2d> grids) {
  if (levels.size() != grids.size()) {
    detail::fail<ShapeError>("prior_boxes: there are shapes for ", levels.size(), " feature maps, but ", grids.size(),
                             " grids");
  }
  Index count = 0;
  for (std::size_t level = 0; level < levels.size(); ++level) {
    const auto [rows, columns] = grids[level];
    if (rows < 1 || columns < 1)
      detail::fail<ShapeError>("prior_boxes: grid ", level, " is ", rows, "x", columns, ", but it needs a cell");
    if (levels[level].empty()) detail::fail<ValueError>("prior_boxes: level ", level, " needs at least one shape");
    for (const PriorShape& shape : levels[level]) {
      const double shorter = std::min(shape.width, shape.height);
      if (detail::is_finite(shape.width * shape.height) && shorter > 0 && shorter <= detail::largest_prior_size)
        continue;
      detail::fail<ValueError>("prior_boxes: level ", level, " has a shape of ", shape.width, " by ", shape.height,
                               ", but both must be positive and finite, and fractions of the input's sides");
    }
    count += detail::checked_size({rows, columns, std::ssize(levels[level])});
  }
  auto priors = Tensor<Shape<dyn, 4>>::zeros({count, 4});
  float* out = priors.mutable_data();
  for (std::size_t level = 0; level < levels.size(); ++level) {
    const auto [rows, columns] = grids[level];
    const std::vector<detail::PlacedPrior> cell = detail::placed_priors(levels[level]);
    for (Index row = 0; row < rows; ++row) {
      for (Index column = 0; column < columns; ++column) {
        for (const auto& [shape, across, down] : cell) {
          const auto [width, height] = shape;
          const double x = (static_cast<double>(column) + across) / static_cast<double>(columns);
          const double y = (static_cast<double>(row) + down) / static_cast<double>(rows);
          for (const double edge : {x - width / 2, y - height / 2, x + width / 2, y + height / 2})
            *out++ = static_cast<float>(edge);
        }
      }
    }
  }
  return priors;
}

}  // namespace sampan::vision
