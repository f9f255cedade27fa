// The bodies of models/ssd/fit_detector.hpp.
#pragma once

#include <sampan/models/ssd/fit_detector.hpp>

namespace sampan::detail {

/// The least of the classes' median sides, in pixels of the input.
inline double smallest_usual_side(const vision::Annotations& annotations, const vision::InputFormat& input) {
  std::map<Index, std::vector<double>> areas;
  for_each_normalised_box("with_fitted_priors", annotations,
                          [&](Index label, const vision::Box& box) { areas[label].push_back(box.area()); });
  double least = 1;
  for (auto& [label, each] : areas) {
    const auto middle = each.begin() + std::ssize(each) / 2;
    std::nth_element(each.begin(), middle, each.end());
    least = std::min(least, *middle);
  }
  return std::sqrt(least * static_cast<double>(input.height * input.width));
}

}  // namespace sampan::detail

namespace sampan::models {

SAMPAN_BODY std::vector<Size2d> ssd_grids(const DetectorSettings& settings) {
  const Index maps = settings.mobilenet ? settings.mobilenet->feature_maps : 0;
  if (maps < 1 || maps > 5)
    detail::fail<ValueError>("ssd_grids: needs the settings of a MobileNet with 1 to 5 feature maps");
  return ssd_grids({settings.input.height, settings.input.width}, 64 >> maps, maps + std::ssize(settings.extras));
}

SAMPAN_BODY DetectorSettings with_fitted_priors(DetectorSettings settings, const vision::Annotations& annotations) {
  if (settings.mobilenet && detail::smallest_usual_side(annotations, settings.input) < 2 * 16) {
    settings.mobilenet->feature_maps = std::max<Index>(settings.mobilenet->feature_maps, 3);
  }
  settings.priors = vision::fit_priors(annotations, ssd_grids(settings));
  return settings;
}

}  // namespace sampan::models
