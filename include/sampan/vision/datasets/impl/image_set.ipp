// The bodies of vision/datasets/image_set.hpp.
#pragma once

#include <zlib.h>

#include <charconv>
#include <cmath>
#include <sampan/io/files/byte_source.hpp>
#include <sampan/vision/datasets/image_set.hpp>

namespace sampan::detail {

/// Of 48 bits: with CRC-32 alone, one test image in some thousands would be taken for one of a large training set.
class ImageChecksum {
 public:
  static constexpr std::size_t digits = 12;

  ImageChecksum& add(std::string_view bytes) {
    const auto* const data = reinterpret_cast<const Bytef*>(bytes.data());
    crc_ = ::crc32_z(crc_, data, bytes.size());
    adler_ = ::adler32_z(adler_, data, bytes.size());
    return *this;
  }

  std::uint64_t value() const { return std::uint64_t{adler_ >> 16} << 32 | crc_; }

 private:
  uLong crc_ = 0;
  uLong adler_ = 1;
};

inline std::uint64_t image_file_checksum(const std::filesystem::path& path) {
  constexpr std::size_t piece = std::size_t{1} << 20;
  const ByteSource file(path);
  ImageChecksum checksum;
  for (std::uint64_t offset = 0; offset < file.size(); offset += piece) checksum.add(file.read_text(offset, piece));
  return checksum.value();
}

/// Of the name and of the boxes as fractions of the image. A name alone, such as 0001, is too common to count.
inline std::optional<std::uint64_t> image_label_checksum(const vision::AnnotatedImage& image) {
  if (image.objects.empty() || image.width < 1 || image.height < 1) return {};
  // An irrational number of steps, so that no edge lies where a rounding error would tip it into the next.
  const double steps = 100 * std::sqrt(99.0);
  std::string labels = std::filesystem::path(image.path).stem().string();
  for (const vision::Object& object : image.objects) {
    const auto [xmin, ymin, xmax, ymax] =
        object.box.scaled(steps / static_cast<double>(image.width), steps / static_cast<double>(image.height));
    for (const double edge : {xmin, ymin, xmax, ymax}) labels += ' ' + std::to_string(std::llround(edge));
  }
  return ImageChecksum{}.add(labels).value();
}

}  // namespace sampan::detail

namespace sampan::vision {

SAMPAN_BODY void ImageSet::add(const std::filesystem::path& file) {
  checksums_.insert(detail::image_file_checksum(file));
}

SAMPAN_BODY void ImageSet::add(const Annotations& annotations) {
  std::set<std::uint64_t> added;
  for (const AnnotatedImage& image : annotations.images) {
    added.insert(detail::image_file_checksum(image.path));
    if (const auto labels = detail::image_label_checksum(image)) added.insert(*labels);
  }
  checksums_.merge(added);
}

SAMPAN_BODY bool ImageSet::contains(const std::filesystem::path& file) const {
  return !empty() && checksums_.contains(detail::image_file_checksum(file));
}

SAMPAN_BODY bool ImageSet::contains(const AnnotatedImage& image) const {
  const std::optional<std::uint64_t> labels = detail::image_label_checksum(image);
  return (labels && checksums_.contains(*labels)) || contains(std::filesystem::path(image.path));
}

SAMPAN_BODY std::string ImageSet::to_text() const {
  std::string text;
  for (const std::uint64_t checksum : checksums_) {
    for (std::size_t digit = detail::ImageChecksum::digits; digit-- > 0;)
      text += "0123456789abcdef"[(checksum >> (4 * digit)) & 15];
  }
  return text;
}

SAMPAN_BODY std::optional<ImageSet> ImageSet::from_text(std::string_view text) {
  constexpr std::size_t digits = detail::ImageChecksum::digits;
  if (text.size() % digits != 0) return {};
  ImageSet images;
  for (; !text.empty(); text.remove_prefix(digits)) {
    std::uint64_t checksum = 0;
    if (std::from_chars(text.data(), text.data() + digits, checksum, 16).ptr != text.data() + digits) return {};
    images.checksums_.insert(images.checksums_.end(), checksum);
  }
  return images;
}

SAMPAN_BODY Annotations without_images_of(const ImageSet& images, Annotations annotations) {
  std::erase_if(annotations.images, [&](const AnnotatedImage& image) { return images.contains(image); });
  return annotations;
}

}  // namespace sampan::vision
