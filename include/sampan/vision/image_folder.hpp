// A classification data set: a folder with one sub-folder of pictures for each class.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <sampan/data/dataset.hpp>
#include <sampan/engine/cpu/parallel.hpp>
#include <sampan/io/files/json_config.hpp>
#include <sampan/vision/image_files.hpp>
#include <sampan/vision/image_io.hpp>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace sampan::vision {

/// Options of an ImageFolder.
struct ImageFolderOptions {
  /// By label. Give another folder's classes() to share its labels; a class then needs no sub-folder, and no pictures.
  /// By default, the sub-folders' names, sorted.
  std::vector<std::string> classes{};
  bool skip_bad_files = false;  ///< leave out and count the pictures that cannot be read
  ImageOptions image{};
};

/// A picture's path and its class.
struct LabeledFile {
  std::filesystem::path path;
  std::int64_t label = 0;

  friend bool operator==(const LabeledFile&, const LabeledFile&) = default;
};

}  // namespace sampan::vision

namespace sampan::detail {

/// The part of an ImageFolder that does not depend on its transform.
class ImageFolderListing {
 public:
  ImageFolderListing(const std::filesystem::path& root, const vision::ImageFolderOptions& options)
      : classes(options.classes) {
    check_image_options(options.image);
    list(root);
    check(options);
    if (files.empty()) fail<IoError>(display_name(root), ": it has no JPEG or PNG picture that can be read");
    if (options.classes.empty()) require_every_class(root);
  }

  std::vector<std::string> classes;
  std::vector<vision::LabeledFile> files;
  Index skipped_images = 0;
  std::vector<std::string> notes;

 private:
  void list(const std::filesystem::path& root) {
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

  std::map<std::string, std::int64_t> labels_by_name() const {
    std::map<std::string, std::int64_t> labels;
    for (const std::string& name : classes) {
      if (labels.emplace(name, std::ssize(labels)).second) continue;
      fail<ValueError>("ImageFolder: the class ", in_quotes(name), " is listed twice");
    }
    return labels;
  }

  [[noreturn]] void refuse_class(const std::filesystem::path& folder) const {
    const std::string name = folder.filename().string();
    const auto distance = [&](const std::string& known) { return edit_distance(lowercased(name), lowercased(known)); };
    fail<IoError>(display_name(folder), ": ", in_quotes(name), " is not among the ", classes.size(),
                  " classes given; the nearest is ", in_quotes(std::ranges::min(classes, {}, distance)),
                  ". Rename the folder, move it out or list its class");
  }

  /// Why each file cannot be read; nothing for one that can.
  std::vector<std::string> find_faults(const vision::ImageOptions& options) const {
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

  void check(const vision::ImageFolderOptions& options) {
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

  /// A stray folder would otherwise take a label, and shift those after it.
  void require_every_class(const std::filesystem::path& root) const {
    for (std::size_t label = 0; label < classes.size(); ++label) {
      if (std::ranges::binary_search(files, static_cast<std::int64_t>(label), {}, &vision::LabeledFile::label))
        continue;
      fail<IoError>(display_name(root / classes[label]),
                    ": this class has no JPEG or PNG picture that can be read; move the folder out, or list the "
                    "classes in ImageFolderOptions::classes");
    }
  }
};

}  // namespace sampan::detail

namespace sampan::vision {

/// A sample is (transform(image), label), with labels from 0. Pictures may lie at any depth in their class's folder,
/// and come in the order of their paths. All are checked when the data set is made, and decoded when they are asked
/// for; with workers, `transform` is called from several threads at once.
template <class Transform>
  requires std::invocable<const Transform&, Image>
class ImageFolder {
 public:
  using Sample = std::pair<std::remove_cvref_t<std::invoke_result_t<const Transform&, Image>>, std::int64_t>;

  ImageFolder(const std::filesystem::path& root, Transform transform, const ImageFolderOptions& options = {})
      : listing_(root, options), transform_(std::move(transform)), image_options_(options.image) {}

  Index size() const { return std::ssize(listing_.files); }

  Sample operator[](Index index) const {
    detail::check_sample("ImageFolder", index, size());
    const LabeledFile& file = listing_.files[static_cast<std::size_t>(index)];
    return {std::invoke(transform_, read_image(file.path, image_options_)), file.label};
  }

  /// By label.
  const std::vector<std::string>& classes() const { return listing_.classes; }
  /// By sample.
  const std::vector<LabeledFile>& files() const { return listing_.files; }
  /// How many pictures `skip_bad_files` left out.
  Index skipped_images() const { return listing_.skipped_images; }
  /// What was left out and why, in sentences for the user.
  const std::vector<std::string>& notes() const { return listing_.notes; }

 private:
  detail::ImageFolderListing listing_;
  Transform transform_;
  ImageOptions image_options_;
};

}  // namespace sampan::vision
