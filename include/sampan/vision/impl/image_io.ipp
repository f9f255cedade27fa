// The bodies of vision/image_io.hpp.
#pragma once

#include <sampan/vision/image_io.hpp>
#include <sampan/vision/images/bmp.hpp>
#include <sampan/vision/images/jpeg_reader.hpp>
#include <sampan/vision/images/jpeg_writer.hpp>
#include <sampan/vision/images/png.hpp>
#include <sampan/vision/images/tiff.hpp>
#include <sampan/vision/images/webp.hpp>

namespace sampan::detail {

enum class ImageWork { header, check, decode };

/// The pixels are as they are stored, and only ImageWork::decode is sure to give them.
struct StoredImage {
  vision::ImageInfo info;
  vision::Image pixels;
};

inline StoredImage read_stored_image(const ByteSource& source, const vision::ImageOptions& options, ImageWork work) {
  check_image_options(options);
  StoredImage stored;
  const auto use = [&](auto&& reader) {
    if (work == ImageWork::check) reader.check();
    if (work == ImageWork::decode) stored.pixels = reader.decode();
    return reader.info();
  };
  vision::Image* const pixels = work == ImageWork::header ? nullptr : &stored.pixels;
  switch (image_codec_of(source)) {
    case ImageCodec::jpeg:
      stored.info = use(JpegReader(source, options));
      break;
    case ImageCodec::png:
      stored.info = use(PngReader(source, options));
      break;
    case ImageCodec::webp:
      stored.info = read_webp(source, options, pixels);
      break;
    case ImageCodec::tiff:
      stored.info = read_tiff(source, options, pixels);
      break;
    case ImageCodec::bmp:
      stored.info = read_bmp(source, options, pixels);
      break;
  }
  return stored;
}

inline vision::Image decode_upright(const ByteSource& source, const vision::ImageOptions& options) {
  StoredImage stored = read_stored_image(source, options, ImageWork::decode);
  return upright_image(std::move(stored.pixels), stored.info);
}

}  // namespace sampan::detail

namespace sampan::vision {

SAMPAN_BODY Image read_image(const std::filesystem::path& path, const ImageOptions& options) {
  return detail::decode_upright(detail::ByteSource(path), options);
}

SAMPAN_BODY Image decode_image(std::span<const std::byte> encoded, const ImageOptions& options) {
  return detail::decode_upright(detail::ByteSource(encoded), options);
}

SAMPAN_BODY ImageInfo read_image_info(const std::filesystem::path& path, const ImageOptions& options) {
  return detail::read_stored_image(detail::ByteSource(path), options, detail::ImageWork::header).info;
}

SAMPAN_BODY ImageInfo check_image(const std::filesystem::path& path, const ImageOptions& options) {
  return detail::read_stored_image(detail::ByteSource(path), options, detail::ImageWork::check).info;
}

SAMPAN_BODY std::vector<std::byte> encode_jpeg(const ImageView& image, const WriteImageOptions& options) {
  detail::check_image_view("encode_jpeg", image);
  return detail::JpegWriter::encode(image, options.quality);
}

SAMPAN_BODY std::vector<std::byte> encode_png(const ImageView& image) {
  detail::check_image_view("encode_png", image);
  return detail::PngWriter::encode(image);
}

SAMPAN_BODY void write_image(const std::filesystem::path& path, const ImageView& image,
                             const WriteImageOptions& options) {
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
