// One image's text file in YOLO's format.
#pragma once

#include <filesystem>
#include <sampan/vision/datasets/image_labels.hpp>
#include <vector>

namespace sampan::detail {

/// The boxes are in fractions of the image, and a class's name is its number. With `has_keypoints`, all that follows
/// a box is passed over. Throws IoError, with the line.
ImageLabels read_yolo_labels(const std::filesystem::path& path, bool has_keypoints);

/// Throws IoError if the first lines look like two corners of each box.
void require_centred_yolo_boxes(const std::vector<std::filesystem::path>& files);

/// Whether the files hold poses, for a data set that does not say. Keypoints without visibilities have the form of a
/// polygon's corners, so it throws IoError if the first lines look like such keypoints.
bool yolo_files_have_keypoints(const std::vector<std::filesystem::path>& files);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/datasets/impl/yolo_labels.ipp>
#endif
