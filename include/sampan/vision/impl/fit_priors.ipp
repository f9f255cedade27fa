// The bodies of vision/fit_priors.hpp.
#pragma once

#include <sampan/vision/fit_priors.hpp>

namespace sampan::detail {

/// The IoU at which the SSD loss gives a box to a prior.
inline constexpr double covering_overlap = 0.5;

/// Boxes as training will see them: as many of each class, anywhere in the image, and a third of them enlarged.
inline std::vector<vision::Box> prior_fitting_sample(const vision::Annotations& annotations, double max_zoom) {
  std::map<Index, std::vector<vision::PriorShape>> by_class;
  for_each_normalised_box("fit_priors", annotations, [&](Index label, const vision::Box& box) {
    by_class[label].push_back({box.width(), box.height()});
  });
  if (by_class.empty()) fail<ValueError>("fit_priors: the annotations have no box to fit the priors to");
  const Index each = std::max<Index>(3072 / std::ssize(by_class), 6);
  std::vector<vision::Box> sample;
  for (const auto& [label, shapes] : by_class) {
    for (Index i = 0; i < each; ++i) {
      // The multiples of unrelated roots spread more evenly than random numbers do.
      const auto draw = [turn = static_cast<double>(sample.size() + 1)](double prime) {
        return turn * std::sqrt(prime) - std::floor(turn * std::sqrt(prime));
      };
      const vision::PriorShape shape = shapes[static_cast<std::size_t>(draw(2) * static_cast<double>(shapes.size()))];
      const double crop = i % 3 == 2 ? std::lerp(1 / max_zoom, 1.0, draw(3)) : 1;
      const double width = std::min(shape.width / crop, 1.0);
      const double height = std::min(shape.height / crop, 1.0);
      const double x = draw(5) * (1 - width);
      const double y = draw(7) * (1 - height);
      sample.push_back({x, y, x + width, y + height});
    }
  }
  return sample;
}

/// Whether a prior covers a box of its own shape whose centre is up to `stray` cells from its own.
inline bool covers_own_shape(const vision::PriorShape& shape, const Size2d& grid, double stray) {
  const auto shared_part = [=](double side, Index cells) {
    const double offset = stray / static_cast<double>(cells);
    // A large box cannot be far from the middle, where an odd grid has a centre.
    return std::max(1 - (cells % 2 == 1 ? std::min(offset, (1 - side) / 2) : offset) / side, 0.0);
  };
  const double shared = shared_part(shape.width, grid.columns) * shared_part(shape.height, grid.rows);
  return shared / (2 - shared) >= covering_overlap;
}

struct PriorPlacement {
  std::size_t level;
  Index copies;    ///< in each cell
  Size2d centres;  ///< the grid that they form
};

/// The coarsest grid on which a box of this shape is covered wherever it lies. Failing that the finest, with enough
/// copies to cover most such boxes, if those take no more than half of the level.
inline PriorPlacement place_prior(const vision::PriorShape& shape, std::span<const Size2d> grids,
                                  Index most_per_level) {
  const auto rank = [&](const Size2d& grid) {
    const bool covers = covers_own_shape(shape, grid, 0.5);
    const double cells = static_cast<double>(grid.rows) * static_cast<double>(grid.columns);
    return std::pair(covers, covers ? -cells : cells);
  };
  std::size_t level = 0;
  for (std::size_t other = 1; other < grids.size(); ++other) {
    if (rank(grids[other]) > rank(grids[level])) level = other;
  }
  for (Index split = 1;; ++split) {
    const Size2d centres{grids[level].rows * split, grids[level].columns * split};
    if (covers_own_shape(shape, centres, 0.35) || 2 * (split + 1) * (split + 1) > most_per_level)
      return {level, split * split, centres};
  }
}

/// The sample's shapes, rounded to steps of 12%.
inline vision::PriorShapes candidate_priors(const std::vector<vision::Box>& sample) {
  const auto rounded = [](double side) { return std::exp2(std::round(6 * std::log2(std::max(side, 1e-3))) / 6); };
  std::set<std::pair<double, double>> seen;
  vision::PriorShapes shapes;
  for (const vision::Box& box : sample) {
    const std::pair sides(rounded(box.width()), rounded(box.height()));
    if (seen.insert(sides).second) shapes.push_back({sides.first, sides.second});
  }
  return shapes;
}

/// What a shape is worth to a box: its IoU from the nearest cell, and 1 more if that covers the box.
inline double prior_merit(const vision::PriorShape& shape, const Size2d& grid, const vision::Box& box) {
  const auto nearest = [](double middle, Index cells) {
    const auto count = static_cast<double>(cells);
    return (static_cast<double>(static_cast<Index>(middle * count)) + 0.5) / count;
  };
  const double x = nearest((box.xmin + box.xmax) / 2, grid.columns);
  const double y = nearest((box.ymin + box.ymax) / 2, grid.rows);
  const double overlap =
      iou(box, {x - shape.width / 2, y - shape.height / 2, x + shape.width / 2, y + shape.height / 2});
  return overlap >= covering_overlap ? overlap + 1 : overlap;
}

/// Again and again takes the candidate that adds most to the boxes' best merits. A candidate's gain can only fall, so
/// it is measured anew only when it leads.
inline std::vector<vision::PriorShapes> greedy_priors(const std::vector<vision::Box>& sample,
                                                      std::span<const Size2d> grids, Index most_per_level) {
  const double least_gain = 0.002 * static_cast<double>(sample.size());
  const vision::PriorShapes candidates = candidate_priors(sample);
  std::priority_queue<std::pair<double, std::size_t>> gains;
  for (std::size_t i = 0; i < candidates.size(); ++i) gains.emplace(highest<double>, i);
  std::vector<vision::PriorShapes> levels(grids.size());
  std::vector<double> merits(sample.size());
  std::vector<double> improved(sample.size());
  while (!gains.empty()) {
    const std::size_t leader = gains.top().second;
    gains.pop();
    const PriorPlacement place = place_prior(candidates[leader], grids, most_per_level);
    vision::PriorShapes& shapes = levels[place.level];
    if (std::ssize(shapes) + place.copies > most_per_level) continue;
    double gain = 0;
    for (std::size_t i = 0; i < sample.size(); ++i) {
      improved[i] = std::max(merits[i], prior_merit(candidates[leader], place.centres, sample[i]));
      gain += improved[i] - merits[i];
    }
    if (gain < least_gain * static_cast<double>(place.copies)) continue;
    if (!gains.empty() && gain < gains.top().first) {
      gains.emplace(gain, leader);
    } else {
      shapes.insert(shapes.end(), static_cast<std::size_t>(place.copies), candidates[leader]);
      merits.swap(improved);
    }
  }
  return levels;
}

}  // namespace sampan::detail

namespace sampan::vision {

SAMPAN_BODY std::vector<PriorShapes> fit_priors(const Annotations& annotations, std::span<const Size2d> grids,
                                                const FitPriorsOptions& options) {
  if (grids.empty()) detail::fail<ShapeError>("fit_priors: it needs the grid of at least one feature map");
  for (const auto [rows, columns] : grids) {
    if (rows < 1 || columns < 1)
      detail::fail<ShapeError>("fit_priors: a grid is ", rows, "x", columns, ", but it needs a cell");
  }
  if (options.max_shapes_per_level < 1 || !(options.max_zoom >= 1 && detail::is_finite(options.max_zoom))) {
    detail::fail<ValueError>(
        "fit_priors: max_shapes_per_level and max_zoom must be finite and at least 1, but they are ",
        options.max_shapes_per_level, " and ", options.max_zoom);
  }
  std::vector<PriorShapes> levels = detail::greedy_priors(detail::prior_fitting_sample(annotations, options.max_zoom),
                                                          grids, options.max_shapes_per_level);
  // For a level that no box needs: about three cells on a fine grid, and nearly the whole input on a coarse one.
  const auto usual_side = [](Index cells) { return 1 - std::exp(-3 / static_cast<double>(cells)); };
  for (std::size_t level = 0; level < levels.size(); ++level) {
    PriorShapes& shapes = levels[level];
    if (shapes.empty()) shapes.push_back({usual_side(grids[level].columns), usual_side(grids[level].rows)});
    std::sort(shapes.begin(), shapes.end(), [](const PriorShape& a, const PriorShape& b) {
      return std::pair(a.width * a.height, a.width) < std::pair(b.width * b.height, b.width);
    });
  }
  return levels;
}

SAMPAN_BODY std::vector<double> prior_coverage(const Annotations& annotations, const Tensor<Shape<dyn, 4>>& priors) {
  using Corners = std::array<float, 4>;
  const std::vector<float> values = priors.to_vector();
  std::vector<std::pair<double, Corners>> by_area;
  for (std::size_t at = 0; at < values.size(); at += 4) {
    const Corners prior{values[at], values[at + 1], values[at + 2], values[at + 3]};
    const double area = Box{prior[0], prior[1], prior[2], prior[3]}.area();
    if (area > 0) by_area.emplace_back(area, prior);
  }
  const auto smaller = [](const auto& a, const auto& b) { return a.first < b.first; };
  std::stable_sort(by_area.begin(), by_area.end(), smaller);

  std::vector<double> boxes(annotations.classes.size());
  std::vector<double> covered(annotations.classes.size());
  detail::for_each_normalised_box("prior_coverage", annotations, [&](Index label, const Box& box) {
    const Corners truth{static_cast<float>(box.xmin), static_cast<float>(box.ymin), static_cast<float>(box.xmax),
                        static_cast<float>(box.ymax)};
    // Only a prior of between half and twice the area can cover it; the margins are for rounding.
    const auto first = std::lower_bound(by_area.begin(), by_area.end(), std::pair(box.area() * 0.49, truth), smaller);
    const auto last = std::lower_bound(first, by_area.end(), std::pair(box.area() * 2.01, truth), smaller);
    boxes[label] += 1;
    covered[label] += std::any_of(first, last, [&](const auto& prior) {
      return detail::functor::box_overlap(truth.data(), prior.second.data()) >= detail::covering_overlap;
    });
  });
  for (std::size_t label = 0; label < boxes.size(); ++label)
    covered[label] = boxes[label] > 0 ? covered[label] / boxes[label] : 1;
  return covered;
}

}  // namespace sampan::vision
