// Finding the pictures in a folder.
#pragma once

#include <algorithm>
#include <array>
#include <filesystem>
#include <sampan/io/files/descriptor.hpp>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace sampan::detail {

/// With its dot, in lower case.
std::string lower_extension(const std::filesystem::path& path);

bool has_jpeg_extension(const std::filesystem::path& path);

/// Of JPEG and PNG, which every build reads and writes.
bool has_image_extension(const std::filesystem::path& path);

/// Of the formats that this build reads.
bool has_readable_extension(const std::filesystem::path& path);

/// Also of the formats that cannot be read, so that no picture is lost without a word.
bool has_picture_extension(const std::filesystem::path& path);

/// What a folder holds, in no order, without hidden entries and what macOS adds to archives.
struct VisibleEntries {
  std::vector<std::filesystem::path> folders;
  std::vector<std::filesystem::path> files;  ///< broken links too, so that reading one reports it
};

VisibleEntries visible_entries(const std::filesystem::path& folder);

/// Every visible file in `folder`, or below it, sorted. Links are followed, unless they lead back up.
std::vector<std::filesystem::path> visible_files(const std::filesystem::path& folder, bool recursive,
                                                 std::vector<std::filesystem::path> above = {});

}  // namespace sampan::detail

namespace sampan::vision {

/// Options of list_images.
struct ListImagesOptions {
  bool recursive = false;  ///< also look in sub-folders
};

/// The files named .jpg, .jpeg, .jpe, .jfif or .png, and .webp, .tif, .tiff or .bmp if this build reads those, in any
/// case, sorted by path. Hidden files and folders, and `__MACOSX`, are left out. No file is opened. Throws IoError if a
/// folder cannot be listed.
std::vector<std::filesystem::path> list_images(const std::filesystem::path& folder,
                                               const ListImagesOptions& options = {});

}  // namespace sampan::vision

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/impl/image_files.ipp>
#endif
