// The bodies of vision/images/png.hpp.
#pragma once

#include <zlib.h>

#include <bit>
#include <charconv>
#include <optional>
#include <sampan/vision/images/png.hpp>
#include <sampan/vision/images/samples.hpp>

namespace sampan::detail {

SAMPAN_BODY PngHandle::~PngHandle() {
  if (use_ == Use::reading) png_destroy_read_struct(&png_, &info_, nullptr);
  if (use_ == Use::writing) png_destroy_write_struct(&png_, &info_);
}

SAMPAN_BODY void PngHandle::create(void* owner, png_error_ptr on_error) {
  const auto make = use_ == Use::reading ? png_create_read_struct : png_create_write_struct;
  png_ = make(PNG_LIBPNG_VER_STRING, owner, on_error, [](png_structp /*png*/, png_const_charp /*warning*/) {});
  info_ = png_create_info_struct(png_);
  if (info_ == nullptr) fail<Error>("libpng cannot start: it lacks memory, or is not version " PNG_LIBPNG_VER_STRING);
  png_set_user_limits(png_, longest_image_side, longest_image_side);
}

inline constexpr std::size_t largest_png_exif = 1 << 20;

/// What follows the next `count` of those separators.
inline std::string_view after_separators(std::string_view text, char separator, int count) {
  while (count-- > 0 && !text.empty()) text.remove_prefix(std::min(text.find(separator), text.size() - 1) + 1);
  return text;
}

/// ImageMagick and Exiv2 store EXIF data in a text chunk: an empty line, a name, a length, and lines of hexadecimal
/// digits. `data` is what follows the chunk's keyword.
inline std::string exif_of_raw_profile(std::string_view chunk, std::string_view data) {
  if (data.size() < 2) return {};
  const bool is_packed = chunk == "zTXt" || (chunk == "iTXt" && data[0] != 0);
  if (chunk == "zTXt") data.remove_prefix(1);
  if (chunk == "iTXt") data = after_separators(data.substr(2), '\0', 2);
  std::string unpacked(is_packed ? largest_png_exif : 0, '\0');
  if (is_packed) {
    // The orientation is near the start, so what fits will do.
    auto size = static_cast<uLongf>(unpacked.size());
    uncompress(reinterpret_cast<Bytef*>(unpacked.data()), &size, reinterpret_cast<const Bytef*>(data.data()),
               static_cast<uLong>(data.size()));
    data = {unpacked.data(), size};
  }
  std::string digits(after_separators(data, '\n', 3));
  std::erase_if(digits, [](char letter) { return letter == '\n' || letter == '\r' || letter == ' '; });
  std::string exif;
  for (std::size_t at = 0; at + 2 <= digits.size(); at += 2) {
    std::uint8_t byte = 0;
    if (std::from_chars(&digits[at], &digits[at] + 2, byte, 16).ptr != &digits[at] + 2) break;
    exif += static_cast<char>(byte);
  }
  return exif;
}

/// Steps from chunk to chunk, since EXIF data may follow the pixels, where libpng would see it only after decoding
/// them.
inline int png_orientation(const ByteSource& source) {
  using namespace std::string_view_literals;
  constexpr std::string_view keyword = "Raw profile type exif\0"sv;
  constexpr std::size_t head_size = 8;  // a length and a name; a checksum of four bytes follows the data
  std::optional<int> of_profile;
  for (std::uint64_t offset = png_signature.size(); offset + head_size <= source.size();) {
    const std::string head = source.read_text(offset, head_size + keyword.size());
    const std::size_t length = unsigned_at(head, 0, 4, true);
    const std::string_view name = std::string_view(head).substr(4, 4);
    const auto data = [&] { return source.read_text(offset + head_size, std::min(length, largest_png_exif)); };
    if (name == "eXIf") return exif_orientation(data());
    if (name == "IEND" || name[0] == '\0') break;
    if (!of_profile && name.ends_with("Xt") && head.substr(head_size) == keyword) {
      of_profile = exif_orientation(exif_of_raw_profile(name, after_separators(data(), '\0', 1)));
    }
    offset += head_size + length + 4;
  }
  return of_profile.value_or(1);
}

SAMPAN_BODY PngReader::PngReader(const ByteSource& source, const vision::ImageOptions& options)
    : source_(source), options_(options), input_(source) {
  // The first chunk must be IHDR, which starts with the width and the height.
  const std::string head = source.read_text(png_signature.size(), 16);
  if (head.size() < 16) refuse_cut_image(source, "PNG");
  if (head.substr(4, 4) == "CgBI") source.refuse("this is Apple's own form of PNG (CgBI); export a standard PNG");
  if (head.substr(4, 4) != "IHDR") refuse_damaged_image(source, "PNG", "it does not start with an IHDR chunk");
  const Index width = unsigned_at(head, 8, 4, true);
  const Index height = unsigned_at(head, 12, 4, true);
  check_claimed_image_size(source, width, height, options);
  trap_.run([this] {
    handle_.create(this, on_error);
    png_set_read_fn(handle_.png(), this, read);
    // Profiles and texts are passed over unread, whatever their size.
    png_set_keep_unknown_chunks(handle_.png(), PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_set_chunk_malloc_max(handle_.png(), 0);
    png_read_info(handle_.png(), handle_.info());
  });
  info_ = oriented_image_info(width, height, png_orientation(source));
}

SAMPAN_BODY vision::Image PngReader::decode() {
  const bool has_alpha = (png_get_color_type(handle_.png(), handle_.info()) & PNG_COLOR_MASK_ALPHA) != 0 ||
                         png_get_valid(handle_.png(), handle_.info(), PNG_INFO_tRNS) != 0;
  const SampleLayout layout{info_.stored_width, info_.stored_height, has_alpha ? Alpha::straight : Alpha::none,
                            is_16_bit() ? 2 : 1};
  const auto read_into = [&](std::uint8_t* pixels) {
    trap_.run([&] {
      png_set_expand(handle_.png());
      png_set_gray_to_rgb(handle_.png());
      if (std::endian::native == std::endian::little) png_set_swap(handle_.png());
      read_rows(pixels, layout.pixel_bytes());
    });
  };
  if (layout.pixel_bytes() == 3) {
    vision::Image image = vision::Image::uninitialized(layout.width, layout.height);
    read_into(image.data());
    return image;
  }
  // All rows are kept, since an interlaced file comes back to each.
  const std::unique_ptr<std::uint8_t[]> samples = allocate_samples(layout.bytes());
  read_into(samples.get());
  return image_of_samples(samples.get(), layout, source_, options_);
}

SAMPAN_BODY void PngReader::check() {
  if (is_16_bit() && !options_.range) {
    decode();
  } else {
    trap_.run([this] { read_rows(nullptr, 0); });
  }
}

SAMPAN_BODY void PngReader::read_rows(std::uint8_t* pixels, Index pixel_bytes) {
  piece_ = CodecInput::piece_for_pixels;
  const int passes = png_set_interlace_handling(handle_.png());
  png_read_update_info(handle_.png(), handle_.info());
  const Index row_bytes = pixel_bytes * info_.stored_width;
  if (pixels != nullptr && std::cmp_not_equal(png_get_rowbytes(handle_.png(), handle_.info()), row_bytes)) {
    source_.refuse("the file changed while it was being read");
  }
  for (int pass = 0; pass < passes; ++pass) {
    for (Index y = 0; y < info_.stored_height; ++y) {
      png_read_row(handle_.png(), pixels != nullptr ? pixels + y * row_bytes : nullptr, nullptr);
    }
  }
}

SAMPAN_BODY void PngReader::on_error(png_structp png, png_const_charp message) {
  PngReader& self = *static_cast<PngReader*>(png_get_error_ptr(png));
  self.trap_.shield([&] { refuse_damaged_image(self.source_, "PNG", message); });
}

SAMPAN_BODY void PngReader::read(png_structp png, png_bytep to, std::size_t count) {
  PngReader& self = *static_cast<PngReader*>(png_get_io_ptr(png));
  self.trap_.shield([&] {
    while (count > 0) {
      if (self.unread_.empty()) self.unread_ = self.input_.next(self.piece_);
      if (self.unread_.empty()) refuse_cut_image(self.source_, "PNG");
      const std::size_t taken = std::min(count, self.unread_.size());
      to = std::copy_n(self.unread_.data(), taken, to);
      self.unread_ = self.unread_.subspan(taken);
      count -= taken;
    }
  });
}

SAMPAN_BODY std::vector<std::byte> PngWriter::encode(const vision::ImageView& view) {
  PngWriter writer;
  std::vector<std::uint8_t> row(static_cast<std::size_t>(3 * view.width));
  writer.trap_.run([&] { writer.compress(view, row.data()); });
  return std::move(writer.bytes_);
}

SAMPAN_BODY void PngWriter::compress(const vision::ImageView& view, std::uint8_t* row) {
  handle_.create(this, on_error);
  png_set_write_fn(handle_.png(), this, write, [](png_structp /*png*/) {});
  const int colors = view.format == vision::PixelFormat::gray ? PNG_COLOR_TYPE_GRAY : PNG_COLOR_TYPE_RGB;
  png_set_IHDR(handle_.png(), handle_.info(), static_cast<png_uint_32>(view.width),
               static_cast<png_uint_32>(view.height), 8, colors, PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
               PNG_FILTER_TYPE_DEFAULT);
  png_write_info(handle_.png(), handle_.info());
  for (Index y = 0; y < view.height; ++y) {
    copy_row_to_encode(view, y, row);
    png_write_row(handle_.png(), row);
  }
  png_write_end(handle_.png(), nullptr);
}

SAMPAN_BODY void PngWriter::on_error(png_structp png, png_const_charp message) {
  static_cast<PngWriter*>(png_get_error_ptr(png))->trap_.shield([&] {
    fail<IoError>("cannot encode the PNG: ", message);
  });
}

SAMPAN_BODY void PngWriter::write(png_structp png, png_bytep from, std::size_t count) {
  PngWriter& self = *static_cast<PngWriter*>(png_get_io_ptr(png));
  const std::span<const std::byte> bytes = std::as_bytes(std::span(from, count));
  self.trap_.shield([&] { self.bytes_.insert(self.bytes_.end(), bytes.begin(), bytes.end()); });
}

}  // namespace sampan::detail
