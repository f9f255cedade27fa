// The bodies of vision/images/bmp.hpp.
#pragma once

#include <sampan/vision/images/bmp.hpp>
#include <sampan/vision/images/codec_support.hpp>

#if defined(SAMPAN_WITH_STB)

#include <array>
#include <bit>
#include <limits>
#include <memory>
#include <sampan/vision/images/exif.hpp>
#include <sampan/vision/images/private_stb.inc>
#include <sampan/vision/images/samples.hpp>
#include <string>

namespace sampan::detail {

/// stb makes up the pixels of a cut file, and misplaces the palette or the masks of some kinds of header. So the header
/// is checked here, and stb is given it in one form.
class BmpHeader {
 public:
  BmpHeader(const ByteSource& source, const vision::ImageOptions& options) : head_(source.read_text(0, longest_head)) {
    if (head_.size() < file_header + os2_header) refuse_cut_image(source, "BMP");
    const std::uint32_t size = number(file_header, 4);
    const bool is_os2 = size == os2_header;
    if (!is_os2 && (size < 40 || size > 124)) refuse_damaged_image(source, "BMP", "its header is of no known kind");
    if (head_.size() < file_header + size) refuse_cut_image(source, "BMP");
    width = is_os2 ? Index{number(18, 2)} : static_cast<std::int32_t>(number(18, 4));
    signed_height_ = is_os2 ? Index{number(20, 2)} : static_cast<std::int32_t>(number(22, 4));
    height = std::max(signed_height_, -signed_height_);
    check_claimed_image_size(source, width, height, options);

    bits_ = number(is_os2 ? 24 : 28, 2);
    const std::uint32_t compression = is_os2 ? plain : number(30, 4);
    if (compression != plain && (compression != bit_fields || size == 64)) {
      refuse_kind_of_image(source, "BMP", compression < bit_fields ? "it is run-length encoded" : "it is compressed");
    }
    if (!std::has_single_bit(bits_) ? bits_ != 24 : bits_ == 2 || bits_ > 32) {
      refuse_kind_of_image(source, "BMP", text("it has ", bits_, " bits a pixel"));
    }
    pixels_at = number(10, 4);
    pixel_bytes = (width * bits_ + 31) / 32 * 4 * height;
    if (pixels_at < Index{file_header + size}) refuse_damaged_image(source, "BMP", "its pixels start in its header");
    // Some writers do not pad the last row.
    const Index padding = pixel_bytes / height - (width * bits_ + 7) / 8;
    if (pixels_at + pixel_bytes - padding > static_cast<Index>(source.size())) refuse_cut_image(source, "BMP");

    if (bits_ <= 8) read_palette(source, file_header + size, is_os2 ? 3 : 4);
    if (bits_ == 16) masks_ = {0x7c00, 0x3e0, 0x1f, 0};
    if (bits_ == 32) masks_ = {0xff0000, 0xff00, 0xff, 0};
    if (compression == bit_fields && (bits_ == 16 || bits_ == 32)) {
      masks_ = {number(54, 4), number(58, 4), number(62, 4), size >= 56 ? number(66, 4) : 0};
    }
    if (std::ranges::any_of(masks_, [](std::uint32_t mask) { return std::popcount(mask) > 8; })) {
      refuse_kind_of_image(source, "BMP", "it has more than 8 bits a colour");
    }
  }

  /// As a header of version 4, with a full palette.
  std::string rewritten() const {
    constexpr std::uint32_t size = 108;
    // Given the usual masks as plain pixels, stb takes alpha that is zero throughout as unused, as viewers do.
    const bool has_masks = masks_ != Masks{} && masks_ != Masks{0xff0000, 0xff00, 0xff, 0xff000000};
    std::string head = "BM";
    for (const Index field : {Index{0}, Index{0}, Index{file_header + size} + std::ssize(palette_), Index{size}, width,
                              signed_height_, Index{bits_ << 16 | 1}, Index{has_masks ? bit_fields : plain}}) {
      append(head, static_cast<std::uint32_t>(field));
    }
    head.resize(54);
    for (const std::uint32_t mask : masks_) append(head, mask);
    head.resize(file_header + size);
    return head + palette_;
  }

  Index width = 0;
  Index height = 0;
  Index pixels_at = 0;
  Index pixel_bytes = 0;

 private:
  using Masks = std::array<std::uint32_t, 4>;
  static constexpr std::uint32_t file_header = 14;
  static constexpr std::uint32_t os2_header = 12;
  static constexpr std::size_t longest_head = 2048;
  static constexpr std::uint32_t plain = 0;
  static constexpr std::uint32_t bit_fields = 3;

  std::uint32_t number(std::size_t at, std::size_t size) const { return unsigned_at(head_, at, size, false); }

  static void append(std::string& bytes, std::uint32_t value) {
    for (int shift = 0; shift < 32; shift += 8) bytes += static_cast<char>(value >> shift);
  }

  void read_palette(const ByteSource& source, Index at, Index entry_size) {
    if (at + entry_size > pixels_at) refuse_damaged_image(source, "BMP", "it has no palette");
    for (int entry = 0; entry < 1 << bits_; ++entry, at += entry_size) {
      append(palette_, at + entry_size <= pixels_at ? number(static_cast<std::size_t>(at), 3) : 0);
    }
  }

  std::string head_;
  Index signed_height_ = 0;  ///< negative if the top row is first
  std::uint32_t bits_ = 0;
  Masks masks_{};
  std::string palette_;
};

SAMPAN_BODY vision::ImageInfo read_bmp(const ByteSource& source, const vision::ImageOptions& options,
                                       vision::Image* stored) {
  const BmpHeader header(source, options);
  if (stored != nullptr) {
    const std::string head = header.rewritten();
    const Index size = std::ssize(head) + header.pixel_bytes;
    if (std::max(size, 4 * header.width * header.height) > std::numeric_limits<int>::max()) {
      refuse_kind_of_image(source, "BMP", "its pixels take over 2 GiB");
    }
    const std::unique_ptr<std::uint8_t[]> file = allocate_samples(size);
    const auto offset = static_cast<std::uint64_t>(header.pixels_at);
    source.read(offset, std::copy(head.begin(), head.end(), file.get()),
                std::min<std::uint64_t>(header.pixel_bytes, source.size() - offset));
    int width = 0;
    int height = 0;
    const std::unique_ptr<std::uint8_t, void (*)(void*)> rgba(
        sampan_stb::stbi_load_from_memory(file.get(), static_cast<int>(size), &width, &height, nullptr, 4),
        sampan_stb::stbi_image_free);
    if (rgba == nullptr) {
      const std::string_view reason = sampan_stb::stbi_failure_reason();
      if (reason == "outofmem") fail<OutOfMemory>(source.name(), ": cannot allocate the memory to decode it");
      refuse_damaged_image(source, "BMP", reason);
    }
    *stored = composite_on_white(rgba.get(), width, height);
  }
  return oriented_image_info(header.width, header.height, 1);
}

}  // namespace sampan::detail

#else

namespace sampan::detail {

SAMPAN_BODY vision::ImageInfo read_bmp(const ByteSource& source, const vision::ImageOptions& /*options*/,
                                       vision::Image* /*stored*/) {
  refuse_without_library(source, "BMP", "stb_image", "libstb-dev");
}

}  // namespace sampan::detail

#endif
