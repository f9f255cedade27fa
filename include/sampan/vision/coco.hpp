// Reads a data set in COCO's instances format.
#pragma once
#include <sampan/core/begin_header.inc>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <sampan/vision/datasets/annotation_review.hpp>
#include <sampan/vision/datasets/annotations.hpp>
#include <sampan/vision/datasets/class_list.hpp>
#include <set>
#include <string>
#include <system_error>
#include <unordered_map>
#include <utility>
#include <vector>

namespace sampan::vision {

/// Options of read_coco.
struct CocoOptions {
  /// What the images' names are relative to. Without it, they are looked for beside the file and near it.
  std::filesystem::path image_folder{};
  /// Those of a saved model or of the training set, matched by name. Without them, the file's own are used.
  std::vector<std::string> classes{};
  /// Leaves out and counts an image whose file or annotations are faulty. An unknown class is refused all the same.
  bool skip_bad_files = false;
  /// Finds missing and truncated images. Without it only headers are read, and an absent image has the size given.
  bool check_images = true;
  /// How the images are read, now and by a DetectionDataset.
  ImageOptions image{};
};

/// Images are in the order of their ids. Labels run from 1 in the order of the categories' ids (of the file, for
/// texts), and `category_ids` leads back. The file is streamed, and polygons are not kept. Throws IoError at the first
/// fault.
Annotations read_coco(const std::filesystem::path& path, const CocoOptions& options = {});

}  // namespace sampan::vision

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/impl/coco.ipp>
#endif

#include <sampan/core/end_header.inc>
