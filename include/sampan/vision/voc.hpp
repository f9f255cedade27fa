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
  /// A split's name, such as "trainval"; a list file's path, absolute or relative to the folder or to the working
  /// directory; or a sub-folder of annotations. Without it, every annotated image is read.
  ///
  /// A name stands for `NAME.txt` in the folder; or else every `ImageSets/Main/NAME.txt` at any depth, which joins
  /// VOC2007 and VOC2012; or else the XML files below a folder called `train`, `val`, `test` or the like.
  ///
  /// A list's line has an image's path and its XML file's, parted by spaces, a tab, a comma or a semicolon; or one of
  /// the two; or their stem. A header, lines that start with `# `, and the 1, 0 or -1 in a class's list are passed
  /// over. A path from another machine leads to the file with its name and most of its last folders.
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
///
/// An XML file can have 16 MiB. Of each `<object>` directly under its root, `<name>`, `<bndbox>` and `<difficult>` are
/// read. Unless a list gives it, its image is the nearest picture with its stem, or else with that of its `<filename>`.
/// Without a list, an image that has no XML is left out as not yet labelled; to train on an empty image, give it a file
/// with no object.
///
/// The classes come from the `label_list`, `label_list.txt`, `labelmap.txt`, `classes.txt` or `labels.txt` nearest to
/// the top of the folder. Without one, they are the names in all the folder's XML files, sorted by their bytes, so
/// every split has the same labels.
Annotations read_voc(const std::filesystem::path& folder, const VocOptions& options = {});

/// The names that `VocOptions::list` takes for this folder, sorted.
std::vector<std::string> voc_splits(const std::filesystem::path& folder);

}  // namespace sampan::vision

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/impl/voc.ipp>
#endif

#include <sampan/core/end_header.inc>
