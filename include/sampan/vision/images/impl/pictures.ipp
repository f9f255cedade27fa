// The bodies of vision/images/pictures.hpp.
#pragma once

#include <sampan/vision/images/pictures.hpp>

namespace sampan::vision {

SAMPAN_BODY std::vector<std::filesystem::path> list_pictures(const std::filesystem::path& folder,
                                                             const ListImagesOptions& options) {
  std::vector<std::filesystem::path> files = detail::visible_files(folder, options.recursive);
  std::erase_if(files, std::not_fn(detail::has_picture_extension));
  return files;
}

}  // namespace sampan::vision
