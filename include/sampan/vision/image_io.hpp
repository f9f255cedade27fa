// Reading and writing JPEG and PNG.
//
// The format of what is read follows from its content, never from its name. Every kind of pixel becomes 8-bit RGB,
// with alpha dropped, and the picture is turned upright as its EXIF orientation says. A missing, truncated, damaged or
// oversized file, or one in another format, is an IoError. Several threads may call these functions at once.
#pragma once

#include <cstddef>
#include <filesystem>
#include <sampan/io/files/atomic_file.hpp>
#include <sampan/io/files/byte_source.hpp>
#include <sampan/vision/image.hpp>
#include <sampan/vision/image_files.hpp>
#include <sampan/vision/images/exif.hpp>
#include <sampan/vision/images/image_format.hpp>
#include <sampan/vision/images/image_info.hpp>
#include <sampan/vision/images/jpeg_reader.hpp>
#include <sampan/vision/images/jpeg_writer.hpp>
#include <sampan/vision/images/png.hpp>
#include <span>
#include <vector>

namespace sampan::detail {

template <class Use>
auto with_image_reader(const ByteSource& source, const vision::ImageOptions& options, const Use& use) {
  check_image_options(options);
  if (image_codec_of(source) == ImageCodec::png) return use(PngReader(source, options));
  return use(JpegReader(source, options));
}

inline vision::Image decode_upright(const ByteSource& source, const vision::ImageOptions& options) {
  return with_image_reader(source, options,
                           [](auto&& reader) { return upright_image(reader.decode(), reader.info()); });
}

}  // namespace sampan::detail

namespace sampan::vision {

/// A JPEG or PNG file as upright RGB pixels.
inline Image read_image(const std::filesystem::path& path, const ImageOptions& options = {}) {
  return detail::decode_upright(detail::ByteSource(path), options);
}

/// Takes the bytes of a whole file.
inline Image decode_image(std::span<const std::byte> encoded, const ImageOptions& options = {}) {
  return detail::decode_upright(detail::ByteSource(encoded), options);
}

/// Decodes nothing, so damage past the header goes unnoticed.
inline ImageInfo read_image_info(const std::filesystem::path& path, const ImageOptions& options = {}) {
  return detail::with_image_reader(detail::ByteSource(path), options, [](auto&& reader) { return reader.info(); });
}

/// Throws if read_image would, without making the image. For a JPEG that takes half the time or less.
inline ImageInfo check_image(const std::filesystem::path& path, const ImageOptions& options = {}) {
  return detail::with_image_reader(detail::ByteSource(path), options, [](auto&& reader) {
    reader.check();
    return reader.info();
  });
}

/// Options of write_image and encode_jpeg.
struct WriteImageOptions {
  int quality = 90;  ///< JPEG's, from 1 to 100; below 90, colour is kept at half the resolution
};

/// A grey view gives a grey file, and any other an RGB one; likewise in encode_png.
inline std::vector<std::byte> encode_jpeg(const ImageView& image, const WriteImageOptions& options = {}) {
  detail::check_image_view("encode_jpeg", image);
  return detail::JpegWriter::encode(image, options.quality);
}

/// The bytes of a PNG file.
inline std::vector<std::byte> encode_png(const ImageView& image) {
  detail::check_image_view("encode_png", image);
  return detail::PngWriter::encode(image);
}

/// The extension chooses the format. Missing folders are created, and a file at `path` is replaced whole or not at all.
inline void write_image(const std::filesystem::path& path, const ImageView& image,
                        const WriteImageOptions& options = {}) {
  detail::check_image_view("write_image", image);
  if (!detail::has_image_extension(path)) {
    detail::fail<ValueError>(detail::display_name(path),
                             ": cannot tell which format to write; end the name in .jpg, .jpeg or .png");
  }
  const std::vector<std::byte> bytes =
      detail::has_jpeg_extension(path) ? encode_jpeg(image, options) : encode_png(image);
  io::AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace sampan::vision
