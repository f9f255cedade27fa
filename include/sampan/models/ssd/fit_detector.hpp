// Suiting MobileNet-SSD's priors, and the maps that carry them, to a data set. Link sampan::vision.
#pragma once
#include <sampan/core/begin_header.inc>

#include <algorithm>
#include <cmath>
#include <map>
#include <sampan/models/ssd/detector_settings.hpp>
#include <sampan/vision/fit_priors.hpp>
#include <vector>

namespace sampan::models {

/// The sizes of the feature maps of the MobileNet-SSD with these settings.
std::vector<Size2d> ssd_grids(const DetectorSettings& settings);

/// With the priors of vision::fit_priors. If a class's boxes are mostly under two cells of the finest map across, the
/// map of stride 8 gets heads too: small priors on a coarse map cover such boxes, but are not learnt.
DetectorSettings with_fitted_priors(DetectorSettings settings, const vision::Annotations& annotations);

}  // namespace sampan::models

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/models/ssd/impl/fit_detector.ipp>
#endif

#include <sampan/core/end_header.inc>
