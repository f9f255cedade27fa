// Encoding JPEG.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <sampan/vision/image.hpp>
#include <sampan/vision/images/codec_support.hpp>
#include <sampan/vision/images/jpeg.hpp>
#include <utility>
#include <vector>

namespace sampan::detail {

class JpegWriter {
 public:
  /// The view has been checked.
  static std::vector<std::byte> encode(const vision::ImageView& view, int quality);

 private:
  JpegWriter();
  void compress(const vision::ImageView& view, int quality, JSAMPROW row);
  static void on_error(j_common_ptr state);
  static boolean grow(j_compress_ptr state);

  std::vector<std::byte> bytes_;
  CodecTrap trap_;
  jpeg_error_mgr errors_{};
  jpeg_destination_mgr sink_{};
  JpegHandle<jpeg_compress_struct> state_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/images/impl/jpeg_writer.ipp>
#endif
