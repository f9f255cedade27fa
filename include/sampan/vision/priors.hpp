// Prior boxes: the fixed guesses that a single-shot detector corrects.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <sampan/ops/window.hpp>
#include <sampan/tensor/tensor.hpp>
#include <span>
#include <vector>

namespace sampan::vision {

/// In fractions of the input's width and height, so that priors follow its size. A size above 2 is taken for pixels,
/// and refused.
struct PriorShape {
  double width = 0;
  double height = 0;

  friend bool operator==(const PriorShape&, const PriorShape&) = default;
};

/// The priors that each cell of one feature map has. A shape lies at the cell's centre, unless it is listed several
/// times: the copies are then spread evenly over the cell (four as 2x2), for objects about as small as a cell.
using PriorShapes = std::vector<PriorShape>;

/// Sizes are fractions of the input's sides.
struct PriorOptions {
  double min_size = 0;
  std::optional<double> max_size{};     ///< adds a square of side sqrt(min_size * max_size)
  std::vector<double> aspect_ratios{};  ///< width over height, besides 1; each has the area of the first square
  bool flip = true;                     ///< follows each ratio with its reciprocal
  bool square_second = false;           ///< puts max_size's square second, as Caffe does, instead of last
};

/// The square of side `min_size`, then a shape for each distinct ratio, then the larger square.
PriorShapes prior_shapes(const PriorOptions& options);

/// Those of Paddle's MobileNet-SSD, for its six feature maps: from 60 to 300 pixels of a 300x300 input.
std::vector<PriorShapes> mobilenet_ssd_priors();

/// Puts each level's shapes on every cell of its grid. The rows are (xmin, ymin, xmax, ymax), normalised and not
/// clipped, in the order (level, row, column, shape).
Tensor<Shape<dyn, 4>> prior_boxes(std::span<const PriorShapes> levels, std::span<const Size2d> grids);

}  // namespace sampan::vision

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/impl/priors.ipp>
#endif
