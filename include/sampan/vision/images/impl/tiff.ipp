// The bodies of vision/images/tiff.hpp.
#pragma once

#include <sampan/vision/images/codec_support.hpp>
#include <sampan/vision/images/tiff.hpp>

#if defined(SAMPAN_WITH_TIFF)

#include <tiffio.h>

#include <array>
#include <bit>
#include <cstdarg>
#include <cstdio>
#include <exception>
#include <memory>
#include <sampan/vision/images/exif.hpp>
#include <sampan/vision/images/samples.hpp>
#include <string_view>

namespace sampan::detail {

/// libtiff on a ByteSource, with its messages kept from the terminal.
class TiffFile {
 public:
  TiffFile(const ByteSource& source, Index largest_allocation) : source_(source) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                               TIFFOpenOptionsFree);
    if (options == nullptr) fail<OutOfMemory>(source.name(), ": cannot allocate the memory to open it");
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), on_error, this);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), on_warning, this);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), largest_allocation);
    tiff_.reset(TIFFClientOpenExt(
        "TIFF", "rm", this, read, [](thandle_t, void*, tmsize_t) { return tmsize_t{-1}; }, seek,
        [](thandle_t) { return 0; }, [](thandle_t file) -> toff_t { return of(file).source_.size(); }, nullptr, nullptr,
        options.get()));
    // libtiff passes over the tags that it cannot read. That is harmless, unless they were cut off: a palette may be.
    if (tiff_ != nullptr) error_[0] = '\0';
    require(tiff_ != nullptr && !ran_out_);
  }
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  TIFF* get() const { return tiff_.get(); }

  /// `T` must be the tag's own type.
  template <class T>
  T field(std::uint32_t tag, T otherwise) const {
    TIFFGetField(get(), tag, &otherwise);
    return otherwise;
  }

  /// Also refuses the damage that a codec reported and then went past.
  void require(bool succeeded) const {
    if (failure_) std::rethrow_exception(failure_);
    if (succeeded && error_[0] == '\0') return;
    if (ran_out_) refuse_cut_image(source_, "TIFF");
    refuse_damaged_image(source_, "TIFF", error_[0] == '\0' ? "its pixels cannot be decoded" : error_.data());
  }

 private:
  static TiffFile& of(void* file) { return *static_cast<TiffFile*>(file); }

  [[gnu::format(printf, 4, 0)]] static int on_error(TIFF* /*tiff*/, void* file, const char* /*module*/,
                                                    const char* format, std::va_list values) {
    auto& first = of(file).error_;
    if (first[0] == '\0') std::vsnprintf(first.data(), first.size(), format, values);
    return 1;
  }

  /// These codecs only warn of damage, and make up the pixels.
  [[gnu::format(printf, 4, 0)]] static int on_warning(TIFF* tiff, void* file, const char* module, const char* format,
                                                      std::va_list values) {
    const std::string_view name = module != nullptr ? module : "";
    const bool is_damage = name == "JPEGLib" || name == "PackBitsDecode" || name.starts_with("Fax");
    return is_damage ? on_error(tiff, file, module, format, values) : 1;
  }

  static tmsize_t read(thandle_t file, void* to, tmsize_t wanted) {
    TiffFile& self = of(file);
    const std::uint64_t left = self.source_.size() - std::min(self.offset_, self.source_.size());
    const auto count = static_cast<tmsize_t>(std::min<std::uint64_t>(wanted, left));
    self.ran_out_ |= count < wanted;
    try {
      self.source_.read(self.offset_, to, static_cast<std::size_t>(count));
    } catch (...) {
      self.failure_ = std::current_exception();
      return -1;
    }
    self.offset_ += count;
    return count;
  }

  static toff_t seek(thandle_t file, toff_t offset, int from) {
    TiffFile& self = of(file);
    return self.offset_ = offset + (from == SEEK_SET ? 0 : from == SEEK_CUR ? self.offset_ : self.source_.size());
  }

  const ByteSource& source_;
  std::uint64_t offset_ = 0;
  bool ran_out_ = false;
  std::array<char, 200> error_{};
  std::exception_ptr failure_;
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

/// Grey and RGB of 8 or 16 bits are read sample by sample, since libtiff's own conversion drops low bytes and takes any
/// fourth band for alpha. It converts the other kinds: palettes, few bits, YCbCr, CMYK and Lab.
class TiffReader {
 public:
  TiffReader(const ByteSource& source, const vision::ImageOptions& options)
      : source_(source),
        options_(options),
        largest_block_(std::clamp(options.max_pixels, Index{1} << 20, Index{1} << 40)),
        file_(source, 2 * most_bands * largest_block_) {
    layout_.width = file_.field<std::uint32_t>(TIFFTAG_IMAGEWIDTH, 0);
    layout_.height = file_.field<std::uint32_t>(TIFFTAG_IMAGELENGTH, 0);
    check_claimed_image_size(source, layout_.width, layout_.height, options);
    read_kind();
    read_blocks();
  }

  vision::ImageInfo info() const {
    return oriented_image_info(layout_.width, layout_.height, file_.field<std::uint16_t>(TIFFTAG_ORIENTATION, 1));
  }

  vision::Image decode() const { return is_plain_ ? decode_samples() : decode_with_libtiff(); }

 private:
  static constexpr Index most_bands = 8;

  void refuse_if(bool fault, const std::string& reason) const {
    if (fault) refuse_kind_of_image(source_, "TIFF", reason);
  }

  void read_kind() {
    refuse_if((file_.field<std::uint32_t>(TIFFTAG_SUBFILETYPE, 0) & FILETYPE_REDUCEDIMAGE) != 0,
              "it starts with a preview, as cameras' raw files do");
    const auto compression = file_.field<std::uint16_t>(TIFFTAG_COMPRESSION, COMPRESSION_NONE);
    refuse_if(TIFFIsCODECConfigured(compression) == 0, text("libtiff lacks its compression, number ", compression));
    const int bits = file_.field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE, 1);
    const int format = file_.field<std::uint16_t>(TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT);
    layout_.is_signed = format == SAMPLEFORMAT_INT;
    layout_.sample_bytes = bits / 8;
    refuse_if(format == SAMPLEFORMAT_IEEEFP, text("it has ", bits, "-bit floating-point samples"));
    refuse_if(bits > 16 || !std::has_single_bit(static_cast<unsigned>(bits)) || (layout_.is_signed && bits != 16),
              text("it has ", layout_.is_signed ? "signed " : "", bits, "-bit samples"));

    bands_ = file_.field<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL, 1);
    const int space =
        file_.field<std::uint16_t>(TIFFTAG_PHOTOMETRIC, bands_ < 3 ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_RGB);
    layout_.is_inverted = space == PHOTOMETRIC_MINISWHITE;
    colors_ = layout_.is_inverted || space == PHOTOMETRIC_MINISBLACK ? 1 : 3;
    is_plain_ = bits >= 8 && (colors_ == 1 || space == PHOTOMETRIC_RGB);
    refuse_if(!is_plain_ && bits == 16, "it has 16-bit samples that are neither grey nor RGB");

    std::uint16_t extras = 0;
    std::uint16_t* meanings = nullptr;
    TIFFGetField(file_.get(), TIFFTAG_EXTRASAMPLES, &extras, &meanings);
    if (extras > 0 && meanings[0] == EXTRASAMPLE_UNASSALPHA) layout_.alpha = Alpha::straight;
    if (extras > 0 && meanings[0] == EXTRASAMPLE_ASSOCALPHA) layout_.alpha = Alpha::premultiplied;
    const Index used_bands = colors_ + (layout_.alpha == Alpha::none ? 0 : 1);
    refuse_if(bands_ > most_bands || (colors_ == 1 && bands_ > used_bands) || (is_plain_ && bands_ < used_bands),
              text("it has ", bands_, " bands, and does not say which are red, green and blue"));
    refuse_if(
        (!is_plain_ && layout_.alpha != Alpha::none) || (layout_.is_inverted && layout_.alpha == Alpha::premultiplied),
        "it has alpha, but is not plain grey or RGB");
    std::array<char, 1024> reason{};
    const bool is_known = is_plain_ || TIFFRGBAImageOK(file_.get(), reason.data()) != 0;
    refuse_if(!is_known, reason.data());
  }

  /// A block is a tile or a strip.
  void read_blocks() {
    is_tiled_ = TIFFIsTiled(file_.get()) != 0;
    const Index rows = file_.field<std::uint32_t>(is_tiled_ ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, UINT32_MAX);
    block_ = {is_tiled_ ? file_.field<std::uint32_t>(TIFFTAG_TILEWIDTH, 0) : layout_.width,
              is_tiled_ ? rows : std::min(rows, layout_.height)};
    if (std::min(block_.width, block_.height) < 1 || block_.width > largest_block_ / block_.height) {
      refuse_damaged_image(source_, "TIFF", text("it claims tiles of ", block_.width, "x", block_.height, " pixels"));
    }
    // Tiles overhang the edges, and all of each is decoded.
    const auto covered = [](Index side, Index block) { return (side + block - 1) / block * block; };
    refuse_if(covered(layout_.width, block_.width) > 4 * largest_block_ / covered(layout_.height, block_.height),
              "its tiles are far larger than the picture");
  }

  void require_whole_file() const {
    const std::uint32_t blocks = is_tiled_ ? TIFFNumberOfTiles(file_.get()) : TIFFNumberOfStrips(file_.get());
    for (std::uint32_t block = 0; block < blocks; ++block) {
      const std::uint64_t offset = TIFFGetStrileOffset(file_.get(), block);
      const std::uint64_t bytes = TIFFGetStrileByteCount(file_.get(), block);
      if (offset > source_.size() || bytes > source_.size() - offset) refuse_cut_image(source_, "TIFF");
      if (offset == 0 || bytes == 0) refuse_damaged_image(source_, "TIFF", "part of the picture has no data");
    }
  }

  vision::Image decode_samples() const {
    require_whole_file();
    const bool has_planes =
        file_.field<std::uint16_t>(TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG) == PLANARCONFIG_SEPARATE;
    const Index step = (has_planes ? 1 : bands_) * layout_.sample_bytes;
    const std::unique_ptr<std::uint8_t[]> block = allocate_samples(block_.width * block_.height * step);
    const std::unique_ptr<std::uint8_t[]> samples = allocate_samples(layout_.bytes());
    for (Index top = 0; top < layout_.height; top += block_.height) {
      for (Index left = 0; left < layout_.width; left += block_.width) {
        for (Index channel = 0; channel < layout_.channels(); ++channel) {
          const Index band = channel == 3 ? colors_ : channel % colors_;
          if (channel == 0 || (has_planes && band > 0)) read_block(left, top, band, step, block.get());
          copy_band(block.get() + (has_planes ? 0 : band * layout_.sample_bytes), step, left, top,
                    samples.get() + channel * layout_.sample_bytes);
        }
      }
    }
    return image_of_samples(samples.get(), layout_, source_, options_);
  }

  void read_block(Index left, Index top, Index plane, Index step, std::uint8_t* to) const {
    TIFF* const tiff = file_.get();
    const auto x = static_cast<std::uint32_t>(left);
    const auto y = static_cast<std::uint32_t>(top);
    const auto band = static_cast<std::uint16_t>(plane);
    const Index rows = is_tiled_ ? block_.height : std::min(block_.height, layout_.height - top);
    const tmsize_t bytes = rows * block_.width * step;
    file_.require(bytes == (is_tiled_ ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, x, y, 0, band), to, bytes)
                                      : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, y, band), to, bytes)));
  }

  /// From a block, whose samples of one band are `step` bytes apart, to their channel of the whole picture.
  void copy_band(const std::uint8_t* band, Index step, Index left, Index top, std::uint8_t* channel) const {
    const Index columns = std::min(block_.width, layout_.width - left);
    const Index pixel_bytes = layout_.pixel_bytes();
    const Index last_byte = layout_.sample_bytes - 1;
    for (Index y = 0; y < std::min(block_.height, layout_.height - top); ++y) {
      const std::uint8_t* from = band + y * block_.width * step;
      std::uint8_t* to = channel + ((top + y) * layout_.width + left) * pixel_bytes;
      for (Index x = 0; x < columns; ++x) {
        to[x * pixel_bytes] = from[x * step];
        to[x * pixel_bytes + last_byte] = from[x * step + last_byte];
      }
    }
  }

  vision::Image decode_with_libtiff() const {
    require_whole_file();
    const Index pixels = layout_.width * layout_.height;
    const std::unique_ptr<std::uint8_t[]> bytes = allocate_samples(4 * pixels);
    auto* const packed = reinterpret_cast<std::uint32_t*>(bytes.get());
    // Asked for the file's own orientation, libtiff mirrors nothing.
    file_.require(TIFFReadRGBAImageOriented(file_.get(), static_cast<std::uint32_t>(layout_.width),
                                            static_cast<std::uint32_t>(layout_.height), packed, info().orientation,
                                            1) != 0);
    vision::Image image = vision::Image::uninitialized(layout_.width, layout_.height);
    for (Index pixel = 0; pixel < pixels; ++pixel) {
      for (int channel = 0; channel < 3; ++channel)
        image.data()[3 * pixel + channel] = static_cast<std::uint8_t>(packed[pixel] >> 8 * channel);
    }
    return image;
  }

  const ByteSource& source_;
  const vision::ImageOptions& options_;
  Index largest_block_;  ///< in pixels
  TiffFile file_;
  SampleLayout layout_;
  Index bands_ = 1;
  Index colors_ = 1;
  bool is_plain_ = false;
  bool is_tiled_ = false;
  vision::ImageSize block_;
};

SAMPAN_BODY vision::ImageInfo read_tiff(const ByteSource& source, const vision::ImageOptions& options,
                                        vision::Image* stored) {
  const TiffReader reader(source, options);
  if (stored != nullptr) *stored = reader.decode();
  return reader.info();
}

}  // namespace sampan::detail

#else

namespace sampan::detail {

SAMPAN_BODY vision::ImageInfo read_tiff(const ByteSource& source, const vision::ImageOptions& /*options*/,
                                        vision::Image* /*stored*/) {
  refuse_without_library(source, "TIFF", "libtiff 4.5 or later", "libtiff-dev");
}

}  // namespace sampan::detail

#endif
