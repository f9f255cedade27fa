// The bodies of vision/images/image_format.hpp.
#pragma once

#include <algorithm>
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
      {128, "DICM", "DICOM"},
      {0, "\x76\x2f\x31\x01", "OpenEXR"},
      {0, "#?RADIANCE", "Radiance HDR"},
      {0, "\0\0\1\0"sv, "ICO"},
      {0, "qoif", "QOI"},
      {0, "SIMPLE  =", "FITS"},
  }};
  for (const auto& [offset, bytes, name] : signatures) {
    if (head.size() >= offset && head.substr(offset).starts_with(bytes)) return name;
  }
  const bool is_netpbm = head.size() > 2 && head[0] == 'P' && head[1] >= '1' && head[1] <= '7' && head[2] <= ' ';
  return is_netpbm ? "Netpbm (PBM, PGM or PPM)" : "";
}

inline std::string describe_non_image(std::string_view head) {
  if (const std::string_view name = other_picture_format(head); !name.empty()) {
    return text("its format is ", name, "; convert it to JPEG or PNG");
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
  using namespace std::string_view_literals;
  constexpr std::size_t past_dicom_signature = 132;
  const std::string head = source.read_text(0, std::max<std::size_t>(signature_bytes, past_dicom_signature));
  if (head.starts_with("\xff\xd8")) return ImageCodec::jpeg;
  if (head.starts_with(png_signature)) return ImageCodec::png;
  if (head.starts_with("RIFF") && head.find("WEBP", 8) == 8) return ImageCodec::webp;
  for (const std::string_view start : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (head.starts_with(start)) return ImageCodec::tiff;
  }
  if (head.starts_with("BM")) return ImageCodec::bmp;
  source.refuse("needs a JPEG, PNG, WebP, TIFF or BMP, but ", describe_non_image(head));
}

}  // namespace sampan::detail
