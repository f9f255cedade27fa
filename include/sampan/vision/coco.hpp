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
  /// What the images' names are relative to. Without it, those of `annotations/instances_NAME.json` are looked for in
  /// `NAME/` and `images/NAME/`, beside the file and one folder up; then beside the file, or in `data/` there; in
  /// `images/` and `JPEGImages/` at both levels; and one folder up. An image that is not there is the file below with
  /// its name and most of its last folders. Two that fit equally are refused.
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
///
/// The file can be gzipped. Memory goes to the result alone: 64 bytes a box, and about 200 an image. Ids are whole
/// numbers of up to 64 bits, or texts. Images without boxes are kept. The unused category 0 that heads a Roboflow
/// export is no class, and a repeated name gets its id appended. `iscrowd` becomes Object::crowd, and `area` becomes
/// Object::area unless it is 0. Invalid JSON, which includes `NaN`, is refused even under `skip_bad_files`.
Annotations read_coco(const std::filesystem::path& path, const CocoOptions& options = {});

}  // namespace sampan::vision

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/impl/coco.ipp>
#endif

#include <sampan/core/end_header.inc>
