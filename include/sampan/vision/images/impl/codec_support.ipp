// The bodies of vision/images/codec_support.hpp.
#pragma once

#include <sampan/io/files/printable.hpp>
#include <sampan/vision/images/codec_support.hpp>

namespace sampan::detail {

SAMPAN_BODY std::span<const std::uint8_t> CodecInput::next(std::size_t wanted) {
  const auto count = static_cast<std::size_t>(std::min<std::uint64_t>(wanted, source_.size() - offset_));
  if (count > capacity_) {
    buffer_ = std::make_unique_for_overwrite<std::uint8_t[]>(count);
    capacity_ = count;
  }
  source_.read(offset_, buffer_.get(), count);
  offset_ += count;
  return {buffer_.get(), count};
}

SAMPAN_BODY void copy_row_to_encode(const vision::ImageView& view, Index y, std::uint8_t* to) {
  if (view.format == vision::PixelFormat::gray) {
    std::copy_n(view.row(y), view.width, to);
  } else {
    copy_row_as_rgb(view, y, to);
  }
}

SAMPAN_BODY void refuse_cut_image(const ByteSource& source, const char* format) {
  source.refuse("the ", format, " is truncated: its ", source.size(),
                " bytes end before the picture does; copy or download it again");
}

SAMPAN_BODY void refuse_damaged_image(const ByteSource& source, const char* format, std::string_view reason) {
  source.refuse("the ", format, " is damaged (", printable(reason, 200), "); replace it with a sound copy");
}

SAMPAN_BODY void refuse_kind_of_image(const ByteSource& source, const char* format, std::string_view reason) {
  source.refuse("this kind of ", format, " cannot be read (", printable(reason, 200), "); convert it to PNG");
}

SAMPAN_BODY void refuse_without_library(const ByteSource& source, const char* format, const char* library,
                                        const char* package) {
  source.refuse("its format is ", format, ", and this program was built without ", library,
                "; install that (Debian: ", package, "), run CMake and build again, or convert the file to PNG");
}

}  // namespace sampan::detail
