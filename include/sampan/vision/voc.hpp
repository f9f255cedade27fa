// Reads a data set in the Pascal VOC format, however its folder is laid out.
#pragma once
#include <sampan/core/begin_header.inc>

#include <algorithm>
#include <filesystem>
#include <map>
#include <numeric>
#include <optional>
#include <sampan/vision/datasets/annotation_review.hpp>
#include <sampan/vision/datasets/annotations.hpp>
#include <sampan/vision/datasets/class_list.hpp>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace sampan::vision {

/// Options of read_voc.
struct VocOptions {
  /// A split's name, such as "trainval", or a list file's path: absolute, or relative to the folder or to the working
  /// directory. Without it, every annotated image is read.
  std::string list{};
  /// Those of a saved model or of the training set. Without them, the folder's own are used.
  std::vector<std::string> classes{};
  /// Leaves out and counts an image whose file, XML or line is faulty. An unknown class is refused all the same.
  bool skip_bad_files = false;
  /// Finds truncated images too. Without it only their headers are read.
  bool check_images = true;
  /// How the images are read, now and by a DetectionDataset.
  ImageOptions image{};
};

/// Coordinates are taken as they are written, and clipped to the image. Throws IoError at the first faulty file.
Annotations read_voc(const std::filesystem::path& folder, const VocOptions& options = {});

/// The names that `VocOptions::list` takes for this folder, sorted.
std::vector<std::string> voc_splits(const std::filesystem::path& folder);

}  // namespace sampan::vision

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/impl/voc.ipp>
#endif

#include <sampan/core/end_header.inc>
