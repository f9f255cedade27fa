// The bodies of vision/image_io.hpp.
#pragma once

#include <sampan/vision/image_io.hpp>
#include <sampan/vision/images/jpeg_reader.hpp>
#include <sampan/vision/images/jpeg_writer.hpp>
#include <sampan/vision/images/png.hpp>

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

SAMPAN_BODY Image read_image(const std::filesystem::path& path, const ImageOptions& options) {
  return detail::decode_upright(detail::ByteSource(path), options);
}

SAMPAN_BODY Image decode_image(std::span<const std::byte> encoded, const ImageOptions& options) {
  return detail::decode_upright(detail::ByteSource(encoded), options);
}

SAMPAN_BODY ImageInfo read_image_info(const std::filesystem::path& path, const ImageOptions& options) {
  return detail::with_image_reader(detail::ByteSource(path), options, [](auto&& reader) { return reader.info(); });
}

SAMPAN_BODY ImageInfo check_image(const std::filesystem::path& path, const ImageOptions& options) {
  return detail::with_image_reader(detail::ByteSource(path), options, [](auto&& reader) {
    reader.check();
    return reader.info();
  });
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
