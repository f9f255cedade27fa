// The bodies of vision/voc.hpp.
#pragma once

#include <sampan/vision/datasets/folder_reader.hpp>
#include <sampan/vision/voc.hpp>

namespace sampan::vision {

SAMPAN_BODY Annotations read_voc(const std::filesystem::path& folder, const VocOptions& options) {
  return detail::read_labelled_folder(
      folder, AnnotationFormat::voc,
      {options.list, options.classes, options.skip_bad_files, options.check_images, options.image});
}

SAMPAN_BODY std::vector<std::string> voc_splits(const std::filesystem::path& folder) {
  return detail::labelled_folder_splits(folder, AnnotationFormat::voc);
}

}  // namespace sampan::vision
