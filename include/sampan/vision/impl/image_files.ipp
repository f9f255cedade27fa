// The bodies of vision/image_files.hpp.
#pragma once

#include <sampan/vision/image_files.hpp>

namespace sampan::detail {

SAMPAN_BODY std::string lower_extension(const std::filesystem::path& path) {
  std::string extension = path.extension().string();
  for (char& letter : extension) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return extension;
}

SAMPAN_BODY bool has_jpeg_extension(const std::filesystem::path& path) {
  const std::string extension = lower_extension(path);
  return extension == ".jpg" || extension == ".jpeg" || extension == ".jpe" || extension == ".jfif";
}

SAMPAN_BODY bool has_image_extension(const std::filesystem::path& path) {
  return has_jpeg_extension(path) || lower_extension(path) == ".png";
}

SAMPAN_BODY bool has_readable_extension(const std::filesystem::path& path) {
  [[maybe_unused]] const std::string extension = lower_extension(path);
#if defined(SAMPAN_WITH_WEBP)
  if (extension == ".webp") return true;
#endif
#if defined(SAMPAN_WITH_TIFF)
  if (extension == ".tif" || extension == ".tiff") return true;
#endif
#if defined(SAMPAN_WITH_STB)
  if (extension == ".bmp") return true;
#endif
  return has_image_extension(path);
}

SAMPAN_BODY bool has_picture_extension(const std::filesystem::path& path) {
  constexpr std::array<std::string_view, 12> others{".avif", ".bmp", ".gif", ".heic", ".heif", ".jp2",
                                                    ".jxl",  ".pgm", ".ppm", ".tif",  ".tiff", ".webp"};
  return has_image_extension(path) || std::ranges::count(others, lower_extension(path)) > 0;
}

SAMPAN_BODY VisibleEntries visible_entries(const std::filesystem::path& folder) {
  VisibleEntries found;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    if (name.starts_with('.') || name == "__MACOSX") continue;
    std::error_code broken_link;
    (entry->is_directory(broken_link) ? found.folders : found.files).push_back(entry->path());
  }
  if (error) fail_call(display_name(folder), "list the folder", error.value());
  return found;
}

SAMPAN_BODY std::vector<std::filesystem::path> visible_files(const std::filesystem::path& folder, bool recursive,
                                                             std::vector<std::filesystem::path> above) {
  auto [folders, files] = visible_entries(folder);
  if (!recursive) folders.clear();
  above.push_back(folder);
  for (const std::filesystem::path& child : folders) {
    std::error_code error;
    const auto is_child = [&](const std::filesystem::path& outer) { return equivalent(outer, child, error); };
    if (std::ranges::any_of(above, is_child)) continue;
    const std::vector<std::filesystem::path> below = visible_files(child, true, above);
    files.insert(files.end(), below.begin(), below.end());
  }
  std::sort(files.begin(), files.end());
  return files;
}

}  // namespace sampan::detail

namespace sampan::vision {

SAMPAN_BODY std::vector<std::filesystem::path> list_images(const std::filesystem::path& folder,
                                                           const ListImagesOptions& options) {
  std::vector<std::filesystem::path> files = detail::visible_files(folder, options.recursive);
  std::erase_if(files, [](const std::filesystem::path& file) { return !detail::has_readable_extension(file); });
  return files;
}

}  // namespace sampan::vision
