// A record of the images that a model was trained on.
#pragma once
#include <sampan/core/begin_header.inc>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <sampan/vision/datasets/annotations.hpp>
#include <set>
#include <string>
#include <string_view>

namespace sampan::vision {

/// Knows an image by a checksum of its file, wherever that is and whatever it is called. It also knows an annotated one
/// by its name and boxes together, and so after it has been resized or converted. A file that cannot be read is an
/// IoError.
class ImageSet {
 public:
  void add(const std::filesystem::path& file);
  void add(const Annotations& annotations);

  bool empty() const { return checksums_.empty(); }
  bool contains(const std::filesystem::path& file) const;
  bool contains(const AnnotatedImage& image) const;

  /// For a model's metadata: twelve hexadecimal digits for each checksum.
  std::string to_text() const;
  /// Nothing if the text is not of that form.
  static std::optional<ImageSet> from_text(std::string_view text);

  friend bool operator==(const ImageSet&, const ImageSet&) = default;

 private:
  std::set<std::uint64_t> checksums_;
};

/// `annotations` without the images that `images` knows.
Annotations without_images_of(const ImageSet& images, Annotations annotations);

}  // namespace sampan::vision

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/datasets/impl/image_set.ipp>
#endif

#include <sampan/core/end_header.inc>
