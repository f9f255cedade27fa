// The bodies of vision/images/image_format.hpp.
#pragma once

#include <sampan/vision/images/image_format.hpp>

namespace sampan::detail {

/// The name of a picture format that cannot be read, or nothing.
inline std::string_view other_picture_format(std::string_view head) {
  using namespace std::string_view_literals;
  struct Signature {
    std::size_t offset;
    std::string_view bytes;
    std::string_view name;
  };
  constexpr std::array<Signature, 18> signatures{{
      {0, "GIF8", "GIF"},
      {8, "WEBP", "WebP"},
      {0, "BM", "BMP"},
      {0, "II*\0"sv, "TIFF"},
      {0, "MM\0*"sv, "TIFF"},
      {0, "II+\0"sv, "TIFF"},
      {0, "MM\0+"sv, "TIFF"},
      {4, "ftypavi", "AVIF"},
      {4, "ftyphe", "HEIC"},
      {4, "ftypmif1", "HEIC"},
      {4, "ftypmsf1", "HEIC"},
      {4, "jP  ", "JPEG 2000"},
      {0, "\xff\x4f\xff\x51", "JPEG 2000"},
      {4, "JXL ", "JPEG XL"},
      {0, "\xff\x0a", "JPEG XL"},
      {0, "8BPS", "Photoshop"},
      {0, "%PDF", "PDF"},
      {0, "<svg", "SVG"},
  }};
  for (const auto& [offset, bytes, name] : signatures) {
    if (head.size() >= offset && head.substr(offset).starts_with(bytes)) return name;
  }
  return {};
}

inline std::string describe_non_image(std::string_view head) {
  if (const std::string_view name = other_picture_format(head); !name.empty()) {
    return text("its format is ", name, "; convert it to one of those");
  }
  if (head.starts_with("\x89PNG")) return "it is a PNG that was cut, or copied as text; copy it again as binary";
  if (head.starts_with("PK\x03\x04")) return "it is a zip archive; unpack it";
  if (head.starts_with("<?xml")) return "it is an XML file";
  if (const std::size_t start = head.find_first_not_of(" \t\r\n\xef\xbb\xbf");
      start != head.npos && head[start] == '<') {
    head.remove_prefix(start);
  }
  return describe_foreign(head);
}

SAMPAN_BODY ImageCodec image_codec_of(const ByteSource& source) {
  const std::string head = source.read_text(0, signature_bytes);
  if (head.starts_with("\xff\xd8")) return ImageCodec::jpeg;
  if (head.starts_with(png_signature)) return ImageCodec::png;
  source.refuse("needs a JPEG or a PNG, but ", describe_non_image(head));
}

}  // namespace sampan::detail
