// One image's text file in YOLO's format.
#pragma once

#include <filesystem>
#include <sampan/vision/datasets/image_labels.hpp>

namespace sampan::detail {

/// The boxes are in fractions of the image, and a class's name is its number. With `has_keypoints`, all that follows
/// a box is passed over. Throws IoError, with the line.
ImageLabels read_yolo_labels(const std::filesystem::path& path, bool has_keypoints);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/datasets/impl/yolo_labels.ipp>
#endif
