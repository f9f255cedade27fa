// The file that describes a YOLO data set: Ultralytics's data.yaml or Darknet's obj.data.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <sampan/vision/datasets/label_folder.hpp>
#include <string>
#include <vector>

namespace sampan::detail {

struct YoloConfig {
  std::filesystem::path file{};
  std::map<Index, std::string> names{};
  std::string names_file{};                                  ///< Darknet's, as it is written
  std::string base{};                                        ///< `path`, which the splits' are relative to
  std::map<std::string, std::vector<std::string>> splits{};  ///< folders or lists of images, by the usual name
  std::optional<bool> has_keypoints{};                       ///< empty if the file does not say

  /// The file or folder that an entry means, even if it was written on another machine.
  std::optional<std::filesystem::path> locate(const std::string& entry) const;
};

// These throw IoError.
YoloConfig read_yolo_yaml(const std::filesystem::path& path);
YoloConfig read_darknet_data(const std::filesystem::path& path);

/// The one nearest to the root, with the names from its `names_file`. Empty if there is none.
YoloConfig find_yolo_config(const LabelFolder& folder);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/datasets/impl/yolo_config.ipp>
#endif
