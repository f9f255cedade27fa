// Tells pictures by their names, for a program that must pass none over without a word.
#pragma once

#include <algorithm>
#include <filesystem>
#include <functional>
#include <sampan/vision/image_files.hpp>
#include <vector>

namespace sampan::vision {

/// Whether the name is one from which write_image can tell the format.
inline bool has_image_name(const std::filesystem::path& path) { return detail::has_image_extension(path); }

/// As list_images, but also with the pictures that read_image refuses, such as those named .gif or .heic.
std::vector<std::filesystem::path> list_pictures(const std::filesystem::path& folder,
                                                 const ListImagesOptions& options = {});

}  // namespace sampan::vision

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/images/impl/pictures.ipp>
#endif
