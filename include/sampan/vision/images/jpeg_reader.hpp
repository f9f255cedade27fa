// Decoding JPEG, with damage as an error.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <sampan/vision/image.hpp>
#include <sampan/vision/images/codec_support.hpp>
#include <sampan/vision/images/exif.hpp>
#include <sampan/vision/images/image_info.hpp>
#include <sampan/vision/images/jpeg.hpp>
#include <span>
#include <string>
#include <vector>

namespace sampan::detail {

/// Reads the header when it is made. Then either decode() or check() may be called, once.
class JpegReader {
 public:
  JpegReader(const ByteSource& source, const vision::ImageOptions& options);

  const vision::ImageInfo& info() const { return info_; }

  /// The pixels as they are stored, not yet upright.
  vision::Image decode();

  /// Fails where decode() would. At an eighth of the size, little is left to do but to read the coefficients.
  void check();

 private:
  bool is_cmyk() const { return state_.num_components == 4; }

  /// Of the next byte that libjpeg will take.
  std::uint64_t offset() const { return ran_out_ ? source_.size() : input_.offset() - feed_.bytes_in_buffer; }

  void start();

  /// Some cameras leave out the end marker, so it is required only where nothing else would show that data is missing.
  void finish();

  /// Damage puts the decoder out of step, and it then often completes the picture before the scan's data ends. Sound
  /// files have spare bytes there too, but those are padding.
  void check_leftover(std::size_t count);

  bool has_every_coefficient() const;

  /// Inks are stored as Adobe's programs store them, with 255 for none.
  static void inks_to_rgb(const std::vector<std::uint8_t>& inks, std::uint8_t* rgb);

  [[noreturn]] void refuse_cut() const { refuse_cut_image(source_, "JPEG"); }

  // The rest are libjpeg's callbacks.

  static JpegReader& of(void* client_data) { return *static_cast<JpegReader*>(client_data); }

  static void on_error(j_common_ptr state);

  /// libjpeg only warns of damage, and makes up the pixels. But these warnings come from sound files too.
  static void on_message(j_common_ptr state, int level);

  static void limit_scans(j_common_ptr state);

  /// Past the end it supplies end markers: the decoder reads ahead, and warns only if it needed the data.
  static boolean refill(j_decompress_ptr state);

  static void skip(j_decompress_ptr state, long count);
  static int next_byte(j_decompress_ptr state);

  /// Notes where the first APP1 segment that holds EXIF data lies. Others hold XMP.
  static boolean find_exif(j_decompress_ptr state);

  const ByteSource& source_;
  CodecInput input_;
  Index max_scans_;
  std::size_t piece_ = CodecInput::piece_for_header;
  bool ran_out_ = false;
  bool in_scan_ = false;
  std::uint64_t checked_to_ = 0;  ///< the scan's start, or the end of its last leftover
  std::uint64_t exif_offset_ = 0;
  std::size_t exif_size_ = 0;
  vision::ImageInfo info_;
  CodecTrap trap_;
  jpeg_error_mgr errors_{};
  jpeg_source_mgr feed_{};
  jpeg_progress_mgr progress_{};
  JpegHandle<jpeg_decompress_struct> state_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/images/impl/jpeg_reader.ipp>
#endif
