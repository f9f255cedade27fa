// The images of make_image_cases.py, and ways to change their bytes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <random>
#include <sampan/vision/image_io.hpp>
#include <sstream>
#include <string>
#include <string_view>

#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/test_data.hpp"

namespace sampan::test {

inline std::filesystem::path image_case_path(const std::string& name = "") {
  return std::filesystem::path(stored_file("vision/cases/images")) / name;
}

inline std::string image_case(const std::string& name) { return read_file(image_case_path(name)); }

/// What Pillow decodes that case to.
inline vision::Image pillow_pixels(const std::string& name) {
  const std::string ppm = image_case(name + ".ppm");
  std::istringstream header(ppm.substr(2, 20));
  Index width = 0;
  Index height = 0;
  header >> width >> height;
  const char* const pixels = ppm.data() + ppm.size() - 3 * width * height;
  return vision::Image(vision::ImageView{reinterpret_cast<const std::uint8_t*>(pixels), width, height});
}

inline vision::Image decode_bytes(std::string_view content, const vision::ImageOptions& options = {}) {
  return vision::decode_image(bytes_of(content), options);
}

inline vision::Image noise_image(Index width, Index height) {
  std::mt19937 random(1);
  vision::Image image(width, height);
  for (Index i = 0; i < 3 * width * height; ++i) image.data()[i] = static_cast<std::uint8_t>(random());
  return image;
}

inline std::string big_endian_bytes(std::size_t value, int count) {
  std::string bytes;
  while (count-- > 0) bytes += static_cast<char>(value >> 8 * count);
  return bytes;
}

/// The JPEG, with a new first segment.
inline std::string with_jpeg_segment(std::string jpeg, char marker, const std::string& data) {
  return jpeg.insert(2, std::string{'\xff', marker} + big_endian_bytes(data.size() + 2, 2) + data);
}

inline std::string overwritten(std::string content, std::size_t offset, std::string_view bytes) {
  return content.replace(offset, bytes.size(), bytes);
}

inline int largest_channel_gap(const vision::Image& a, const vision::Image& b) {
  REQUIRE(a.size() == b.size());
  int largest = 0;
  for (Index i = 0; i < 3 * a.width() * a.height(); ++i)
    largest = std::max(largest, std::abs(a.data()[i] - b.data()[i]));
  return largest;
}

/// read_image's IoError, or nothing if it reads the file. check_image must say the same.
inline std::string image_refusal(const ScratchFolder& folder, const std::string& content,
                                 const vision::ImageOptions& options = {}) {
  const std::filesystem::path path = folder.write("photo.jpg", content);
  const auto message_of = [&](const auto& function) -> std::string {
    try {
      function(path, options);
      return "";
    } catch (const IoError& error) {
      return error.what();
    }
  };
  std::string message = message_of(vision::read_image);
  REQUIRE(message_of(vision::check_image) == message);
  if (!message.empty()) REQUIRE(message.starts_with(path.string() + ": "));
  return message;
}

}  // namespace sampan::test
