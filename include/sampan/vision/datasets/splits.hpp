// Finds out which format a folder of labelled images has, and which splits.
#pragma once
#include <sampan/core/begin_header.inc>

#include <algorithm>
#include <filesystem>
#include <initializer_list>
#include <map>
#include <optional>
#include <sampan/vision/coco.hpp>
#include <sampan/vision/datasets/annotation_format.hpp>
#include <sampan/vision/image_files.hpp>
#include <sampan/vision/voc.hpp>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace sampan::vision {

/// Whether the file starts as COCO's results do, with a JSON list. Annotations are a JSON object.
bool holds_coco_results(const std::filesystem::path& path);

/// Options of FolderSplits.
struct FolderSplitsOptions {
  /// The one to read if the folder has several. Without it, the one that labels most images is. A tie goes to the first
  /// in AnnotationFormat.
  std::optional<AnnotationFormat> format{};
  /// Only a COCO file whose name ends in this, such as "2017", can be a split's.
  std::string year{};
  /// As for read_voc and read_coco.
  bool skip_bad_files = false;
  ImageOptions image{};
};

/// The splits of a folder in any AnnotationFormat. Each is given as a *list*, which `read` takes: a split's name; the
/// path of a list file, a COCO or CVAT file, or a sub-folder of annotations; or an empty text for all of the folder.
///
/// Splits are known in any case, and also as "training", "valid", "validation" and "testing". A COCO or CVAT file
/// belongs to the split that its name or else its folder's names.
///
/// Two files of one format for the same image are refused: give one set's sub-folder, or its CVAT file, as the list.
/// The JSON of Label Studio, Create ML, VIA, VoTT, Supervisely and Datumaro, and KITTI, DOTA, CVAT for video, CSV and
/// TFRecord are known by name, but not read.
class FolderSplits {
 public:
  /// Throws IoError if the folder cannot be listed, or the file that names its splits is faulty.
  explicit FolderSplits(std::filesystem::path folder, FolderSplitsOptions options = {});

  AnnotationFormat format() const { return format_; }
  /// All that were found, if the format is COCO, relative to the folder.
  const std::vector<std::string>& coco_files() const { return coco_files_; }

  /// "trainval" or else "train", but "train" first if only "val" is left to evaluate on and `needs_held_out`. Without
  /// either, the whole folder; and none if that has not exactly one COCO file.
  std::optional<std::string> training(bool needs_held_out = true) const;

  /// What to choose the best model on: "val", unless `training_list` is or includes that. Never "test".
  std::optional<std::string> validation(const std::string& training_list) const;

  /// "test", or else "val".
  std::optional<std::string> test() const { return first_of({"test", "val"}); }

  /// Whether a list is the split "val", or is called so, as `my_val.txt` is. A best model is chosen on no other.
  bool is_validation(const std::string& list) const;

  /// The list that a user means by a split's name or a file's.
  std::string list_for(const std::string& given) const;

  /// Throws IoError, which names a format that is not read. A path is relative to the folder, or else to the working
  /// directory.
  Annotations read(const std::string& list, const std::vector<std::string>& classes = {}) const;

 private:
  using Files = std::vector<std::filesystem::path>;

  std::optional<std::string> first_of(std::initializer_list<std::string> splits) const;
  void choose_format(const std::map<AnnotationFormat, Files>& sets, const Files& everything);

  /// A split is named by its file, as in instances_train2017.json or train.json, or else by its folder.
  void add_coco_files(Files files);

  std::filesystem::path folder_;
  FolderSplitsOptions options_;
  AnnotationFormat format_ = AnnotationFormat::voc;
  std::string fault_;  ///< why there is nothing to read
  std::vector<std::string> notes_;
  std::map<std::string, std::string> lists_;
  std::vector<std::string> coco_files_;
};

/// `training` without the images that `held_out` has too, under whatever path.
Annotations without_images_of(const Annotations& held_out, Annotations training);

}  // namespace sampan::vision

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/datasets/impl/splits.ipp>
#endif

#include <sampan/core/end_header.inc>
