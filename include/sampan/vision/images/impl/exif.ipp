// The bodies of vision/images/exif.hpp.
#pragma once

#include <sampan/vision/images/exif.hpp>

namespace sampan::detail {

SAMPAN_BODY std::uint32_t unsigned_at(std::string_view bytes, std::uint64_t offset, std::size_t size, bool big_endian) {
  if (offset + size > bytes.size()) return 0;
  std::uint32_t value = 0;
  for (std::size_t i = 0; i < size; ++i) {
    value = value << 8 | static_cast<unsigned char>(bytes[offset + (big_endian ? i : size - 1 - i)]);
  }
  return value;
}

SAMPAN_BODY int exif_orientation(std::string_view exif) {
  constexpr std::uint32_t orientation_tag = 0x0112;
  constexpr std::uint32_t short_type = 3;
  constexpr std::uint32_t long_type = 4;
  constexpr std::uint64_t entry_size = 12;  // tag, type, count, value

  if (exif.starts_with(exif_mark)) exif.remove_prefix(exif_mark.size());
  if (!exif.starts_with("MM") && !exif.starts_with("II")) return 1;
  const auto number = [&](std::uint64_t at, std::size_t size) { return unsigned_at(exif, at, size, exif[0] == 'M'); };
  const std::uint64_t directory = number(4, 4);
  const std::uint64_t end = std::min<std::uint64_t>(directory + 2 + entry_size * number(directory, 2), exif.size());
  for (std::uint64_t entry = directory + 2; entry < end; entry += entry_size) {
    const std::uint32_t type = number(entry + 2, 2);
    if (number(entry, 2) != orientation_tag || (type != short_type && type != long_type)) continue;
    const std::uint32_t value = number(entry + 8, type == short_type ? 2 : 4);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

/// What makes stored pixels upright: the mirrorings first, then the exchange of the axes.
struct UprightTurn {
  explicit UprightTurn(int orientation)
      : mirror_x(orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8),
        mirror_y(orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7),
        transpose(orientation >= 5) {}

  bool mirror_x;
  bool mirror_y;
  bool transpose;
};

SAMPAN_BODY vision::ImageInfo oriented_image_info(Index stored_width, Index stored_height, int orientation) {
  const bool transpose = UprightTurn(orientation).transpose;
  return {transpose ? stored_height : stored_width, transpose ? stored_width : stored_height, orientation, stored_width,
          stored_height};
}

SAMPAN_BODY vision::Image upright_image(vision::Image stored, const vision::ImageInfo& info) {
  if (info.orientation == 1) return stored;
  const UprightTurn turn(info.orientation);
  const Index along_row = turn.mirror_x ? -3 : 3;
  const Index along_column = (turn.mirror_y ? -3 : 3) * stored.width();
  const Index x_step = turn.transpose ? along_column : along_row;
  const Index y_step = turn.transpose ? along_row : along_column;
  const std::uint8_t* const corner =
      stored.row(turn.mirror_y ? stored.height() - 1 : 0) + (turn.mirror_x ? 3 * (stored.width() - 1) : 0);

  vision::Image upright = vision::Image::uninitialized(info.width, info.height);
  // In strips, so that the stored rows that a transposition reads stay in the cache.
  const Index strip = turn.transpose ? 64 : info.width;
  for (Index left = 0; left < info.width; left += strip) {
    const Index right = std::min(left + strip, info.width);
    for (Index y = 0; y < info.height; ++y) {
      const std::uint8_t* const from = corner + y * y_step;
      std::uint8_t* const to = upright.row(y);
      for (Index x = left; x < right; ++x) std::memcpy(to + 3 * x, from + x * x_step, 3);
    }
  }
  return upright;
}

}  // namespace sampan::detail

namespace sampan::vision {

SAMPAN_BODY Box upright_box(const Box& stored, const ImageInfo& info) {
  if (info.orientation < 1 || info.orientation > 8) {
    detail::fail<ValueError>("upright_box: the orientation is ", info.orientation, ", but EXIF's are 1 to 8");
  }
  const detail::UprightTurn turn(info.orientation);
  const auto width = static_cast<double>(info.stored_width);
  const auto height = static_cast<double>(info.stored_height);
  Box box = stored;
  if (turn.mirror_x) box = {width - box.xmax, box.ymin, width - box.xmin, box.ymax};
  if (turn.mirror_y) box = {box.xmin, height - box.ymax, box.xmax, height - box.ymin};
  return turn.transpose ? Box{box.ymin, box.xmin, box.ymax, box.xmax} : box;
}

}  // namespace sampan::vision
