// Holding out some images of a data set that has no split of its own.
#pragma once
#include <sampan/core/begin_header.inc>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <sampan/core/error.hpp>
#include <sampan/core/random.hpp>
#include <sampan/vision/datasets/annotations.hpp>
#include <set>
#include <utility>
#include <vector>

namespace sampan::vision {

/// The two parts that hold_out makes.
struct AnnotationSplit {
  Annotations training;  ///< also has the counts and the notes
  Annotations held_out;
};

/// Holds out `fraction` of the images, rounded, but at least one and not all; zero holds out none. Both parts keep the
/// order. The seed and the files' names alone decide, so moving the folder changes nothing, and each image that is
/// added moves at most one other. Classes are not balanced between the parts.
AnnotationSplit hold_out(Annotations annotations, double fraction, std::uint64_t seed = 0);

}  // namespace sampan::vision

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/impl/hold_out.ipp>
#endif

#include <sampan/core/end_header.inc>
