// Priors that suit a data set's boxes, and a measure of how well any priors do.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <map>
#include <queue>
#include <sampan/engine/functors/boxes.hpp>
#include <sampan/vision/datasets/annotations.hpp>
#include <sampan/vision/priors.hpp>
#include <set>
#include <span>
#include <utility>
#include <vector>

namespace sampan {
namespace vision {

/// Options of fit_priors.
struct FitPriorsOptions {
  Index max_shapes_per_level = 12;  ///< copies included
  double max_zoom = 3;  ///< how much training crops can enlarge an object; 1 fits the boxes only as they are
};

}  // namespace vision

namespace detail {

/// Calls `visit(label, normalised box)` for each object that has an area within its image.
template <class Visit>
void for_each_normalised_box(const char* operation, const vision::Annotations& annotations, const Visit& visit) {
  for (const vision::AnnotatedImage& image : annotations.images) {
    if (image.objects.empty()) continue;
    if (image.width < 1 || image.height < 1) {
      fail<ValueError>(operation, ": ", image.path, " has objects, but its size is given as ", image.width, "x",
                       image.height);
    }
    for (const vision::Object& object : image.objects) {
      if (object.label < 1 || object.label >= std::ssize(annotations.classes)) {
        fail<ValueError>(operation, ": ", image.path, " has an object with the label ", object.label,
                         ", but it must be from 1 to ", std::ssize(annotations.classes) - 1);
      }
      const vision::Box box =
          object.box.scaled(1 / static_cast<double>(image.width), 1 / static_cast<double>(image.height)).clipped(1, 1);
      if (box.area() > 0) visit(object.label, box);
    }
  }
}

}  // namespace detail

namespace vision {

/// Shapes for each of `grids`, chosen so that the boxes of every class, however rare, overlap well with some prior.
/// Each level gets at least one, smallest first; one that is too small for the finest grid is repeated. The same
/// annotations always give the same shapes.
///
/// It samples about 3,000 boxes, as many of each class, and enlarges a third of them by up to `max_zoom`. It then keeps
/// adding the shape that most improves their overlaps, on the coarsest grid that covers such a box at every position.
/// Small boxes also need a finer map to be learnt; models::with_fitted_priors chooses the maps too.
std::vector<PriorShapes> fit_priors(const Annotations& annotations, std::span<const Size2d> grids,
                                    const FitPriorsOptions& options = {});

/// By label, the share of the boxes that have an IoU of at least 0.5 with one of `priors`, which are normalised
/// corners. It is 1 for a class without boxes, such as the background.
std::vector<double> prior_coverage(const Annotations& annotations, const Tensor<Shape<dyn, 4>>& priors);

}  // namespace vision
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/impl/fit_priors.ipp>
#endif
