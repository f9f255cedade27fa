// The file of the format "CVAT for images".
#pragma once

#include <filesystem>
#include <sampan/vision/datasets/image_labels.hpp>
#include <string>
#include <vector>

namespace sampan::detail {

struct CvatImage {
  ImageLabels labels{};
  std::string subset{};  ///< only a project has subsets
  std::string fault{};   ///< why the image cannot be used
};

struct CvatFile {
  std::vector<std::string> classes;  ///< those that it declares and that can have a box, in its order
  std::vector<CvatImage> images;
};

/// Throws IoError, with the line, unless the fault is one image's.
CvatFile read_cvat_xml(const std::filesystem::path& path);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/datasets/impl/cvat_xml.ipp>
#endif
