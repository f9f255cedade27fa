// Reads a folder in any format but COCO's: chooses a split's files, names the classes and finds the images.
#pragma once

#include <filesystem>
#include <sampan/vision/datasets/annotation_format.hpp>
#include <sampan/vision/datasets/annotations.hpp>
#include <string>
#include <vector>

namespace sampan::detail {

/// As in vision::VocOptions.
struct FolderReading {
  std::string list{};
  std::vector<std::string> classes{};
  bool skip_bad_files = false;
  bool check_images = true;
  vision::ImageOptions image{};
};

vision::Annotations read_labelled_folder(const std::filesystem::path& folder, vision::AnnotationFormat format,
                                         const FolderReading& options);

/// The names that `options.list` takes, sorted.
std::vector<std::string> labelled_folder_splits(const std::filesystem::path& folder, vision::AnnotationFormat format);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/datasets/impl/folder_reader.ipp>
#endif
