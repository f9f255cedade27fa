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
#include <sampan/vision/datasets/split_folders.hpp>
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
  /// A sub-folder that is not listed is refused. By default, the sub-folders' names as Python sorts them: 10, 9, Z, a.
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
  ImageFolderListing(const std::filesystem::path& root, const vision::ImageFolderOptions& options);

  std::vector<std::string> classes;
  std::vector<vision::LabeledFile> files;
  Index skipped_images = 0;
  std::vector<std::string> notes;

 private:
  void list(const std::filesystem::path& root);
  std::map<std::string, std::int64_t> labels_by_name() const;
  [[noreturn]] void refuse_class(const std::filesystem::path& folder) const;

  /// Why each file cannot be read; nothing for one that can.
  std::vector<std::string> find_faults(const vision::ImageOptions& options) const;

  void check(const vision::ImageFolderOptions& options);

  /// A stray folder would otherwise take a label, and shift those after it.
  void require_every_class(const std::filesystem::path& root) const;
};

}  // namespace sampan::detail

namespace sampan::vision {

/// A sample is (transform(image), label), with labels from 0. Pictures may lie at any depth in their class's folder,
/// and come in the order of their paths. All are checked when the data set is made, and decoded when they are asked
/// for; with workers, `transform` is called from several threads at once.
///
/// A picture in a format that is not read, such as GIF, is a bad file; files that are no pictures are ignored. Unless
/// `classes` lists them, a sub-folder with no picture is refused, since it would shift the labels after it, and so is a
/// folder of splits; see find_split_folders.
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

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/impl/image_folder.ipp>
#endif
