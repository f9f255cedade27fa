// The bodies of vision/image_folder.hpp.
#pragma once

#include <sampan/vision/image_folder.hpp>

namespace sampan::detail {

/// If the root's `folders` are splits: the one for training, or the first where there is none.
inline std::optional<std::filesystem::path> split_among(const std::filesystem::path& root,
                                                        std::vector<std::filesystem::path> folders) {
  if (const std::optional<vision::SplitFolders> splits = vision::find_split_folders(root)) return splits->training;
  // Among other folders, a single such name is a class's.
  const std::size_t needed = std::min<std::size_t>(folders.size(), 2);
  std::erase_if(folders, [](const std::filesystem::path& folder) {
    const std::string name = folder.filename();
    return !is_split_name(name) && (split_in_name(name).empty() || visible_entries(folder).folders.size() < 2);
  });
  if (folders.size() < needed) return {};
  return folders.front();
}

SAMPAN_BODY ImageFolderListing::ImageFolderListing(const std::filesystem::path& root,
                                                   const vision::ImageFolderOptions& options)
    : classes(options.classes) {
  check_image_options(options.image);
  list(root);
  check(options);
  if (files.empty()) fail<IoError>(display_name(root), ": it has no picture that can be read");
  if (options.classes.empty()) require_every_class(root);
}

SAMPAN_BODY void ImageFolderListing::list(const std::filesystem::path& root) {
  auto [folders, loose] = visible_entries(root);
  if (folders.empty()) {
    fail<IoError>(display_name(root),
                  ": it has no sub-folder; needs one for each class, as in cats/1.jpg and "
                  "dogs/1.jpg");
  }
  if (const auto strays = std::ranges::count_if(loose, has_picture_extension); strays > 0) {
    notes.push_back(text(display_name(root), ": pictures left out for being in no class's folder: ", strays));
  }
  std::sort(folders.begin(), folders.end());
  if (classes.empty()) {
    if (const std::optional<std::filesystem::path> split = split_among(root, folders)) {
      fail<IoError>(display_name(root), ": its sub-folders are splits, not classes; open ", display_name(*split),
                    " instead. If they are classes, list them with {.classes = {...}}");
    }
    for (const std::filesystem::path& folder : folders) classes.push_back(folder.filename().string());
  }
  const std::map<std::string, std::int64_t> labels = labels_by_name();
  for (const std::filesystem::path& folder : folders) {
    const auto found = labels.find(folder.filename().string());
    if (found == labels.end()) refuse_class(folder);
    for (std::filesystem::path& path : visible_files(folder, true)) {
      if (has_picture_extension(path)) files.push_back({std::move(path), found->second});
    }
  }
}

SAMPAN_BODY std::map<std::string, std::int64_t> ImageFolderListing::labels_by_name() const {
  std::map<std::string, std::int64_t> labels;
  for (const std::string& name : classes) {
    if (labels.emplace(name, std::ssize(labels)).second) continue;
    fail<ValueError>("ImageFolder: the class ", in_quotes(name), " is listed twice");
  }
  return labels;
}

SAMPAN_BODY void ImageFolderListing::refuse_class(const std::filesystem::path& folder) const {
  const std::string name = folder.filename().string();
  const auto distance = [&](const std::string& known) { return edit_distance(lowercased(name), lowercased(known)); };
  fail<IoError>(display_name(folder), ": ", in_quotes(name), " is not among the ", classes.size(),
                " classes given; the nearest is ", in_quotes(std::ranges::min(classes, {}, distance)),
                ". Rename the folder, move it out or list its class");
}

SAMPAN_BODY std::vector<std::string> ImageFolderListing::find_faults(const vision::ImageOptions& options) const {
  constexpr Index work_per_file = 1 << 20;
  std::vector<std::string> faults(files.size());
  cpu::parallel_for(std::ssize(files), work_per_file, [&](cpu::Range range) {
    for (auto i = static_cast<std::size_t>(range.begin); i < static_cast<std::size_t>(range.end); ++i) {
      try {
        vision::check_image(files[i].path, options);
      } catch (const IoError& error) {
        faults[i] = error.what();
      }
    }
  });
  return faults;
}

SAMPAN_BODY void ImageFolderListing::check(const vision::ImageFolderOptions& options) {
  constexpr Index most_named = 5;
  const std::vector<std::string> faults = find_faults(options.image);
  std::vector<vision::LabeledFile> sound;
  std::string named;
  for (std::size_t i = 0; i < files.size(); ++i) {
    if (faults[i].empty()) {
      sound.push_back(std::move(files[i]));
    } else {
      notes.push_back("skipped " + faults[i]);
      if (++skipped_images <= most_named) named += "\n  " + faults[i];
    }
  }
  if (skipped_images > 0 && (!options.skip_bad_files || sound.empty())) {
    fail<IoError>("ImageFolder: ", skipped_images, " of ", files.size(), " pictures cannot be read",
                  sound.empty() ? "" : "; mend them, or set skip_bad_files", ":", named,
                  skipped_images > most_named ? text("\n  and ", skipped_images - most_named, " more") : "");
  }
  files = std::move(sound);
}

SAMPAN_BODY void ImageFolderListing::require_every_class(const std::filesystem::path& root) const {
  for (std::size_t label = 0; label < classes.size(); ++label) {
    if (std::ranges::binary_search(files, static_cast<std::int64_t>(label), {}, &vision::LabeledFile::label)) continue;
    fail<IoError>(display_name(root / classes[label]),
                  ": this class has no picture that can be read; move the folder out, or list the "
                  "classes in ImageFolderOptions::classes");
  }
}

}  // namespace sampan::detail
