// WebP, TIFF and BMP, and 16-bit values.
#include <zlib.h>

#include <algorithm>
#include <fstream>
#include <functional>
#include <map>
#include <random>
#include <sampan/vision/detection_dataset.hpp>
#include <sampan/vision/image_folder.hpp>
#include <sampan/vision/image_io.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/memory_cap.hpp"
#include "vision/image_cases.hpp"

using namespace sampan;

namespace {

#if defined(SAMPAN_WITH_WEBP) && defined(SAMPAN_WITH_TIFF) && defined(SAMPAN_WITH_STB)
constexpr bool reads_every_format = true;
#else
constexpr bool reads_every_format = false;
#endif
constexpr const char* lacks_a_format = "this build lacks libwebp, libtiff or stb";

std::string optional_case(const std::string& name) { return test::image_case("optional/" + name); }

std::string little_endian_bytes(std::size_t value, int count) {
  std::string bytes = test::big_endian_bytes(value, count);
  std::ranges::reverse(bytes);
  return bytes;
}

std::string png_chunk(const std::string& name, const std::string& data) {
  const std::string body = name + data;
  const uLong checksum = crc32(0, reinterpret_cast<const Bytef*>(body.data()), static_cast<uInt>(body.size()));
  return test::big_endian_bytes(data.size(), 4) + body + test::big_endian_bytes(checksum, 4);
}

std::string deflated(const std::string& bytes) {
  uLongf size = compressBound(bytes.size());
  std::string packed(size, '\0');
  compress(reinterpret_cast<Bytef*>(packed.data()), &size, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  return packed.substr(0, size);
}

std::string big_endian_row(const std::vector<int>& values) {
  std::string row;
  for (const int value : values) row += test::big_endian_bytes(static_cast<std::uint16_t>(value), 2);
  return row;
}

/// One row of 16-bit grey.
std::string png_of_values(const std::vector<int>& values) {
  const std::string header = test::big_endian_bytes(values.size(), 4) + std::string("\0\0\0\1\x10\0\0\0\0", 9);
  return "\x89PNG\r\n\x1a\n" + png_chunk("IHDR", header) + png_chunk("IDAT", deflated('\0' + big_endian_row(values))) +
         png_chunk("IEND", "");
}

/// The same, but for what `tags` says.
std::string tiff_of_values(const std::vector<int>& values, std::map<int, std::size_t> tags = {}) {
  const std::string row = big_endian_row(values);
  tags.insert({{256, values.size()}, {257, 1}, {258, 16}, {262, 1}, {273, 8}, {279, row.size()}});
  std::string tiff = std::string("MM\0*", 4) + test::big_endian_bytes(8 + row.size(), 4) + row;
  tiff += test::big_endian_bytes(tags.size(), 2);
  for (const auto& [tag, value] : tags) tiff += big_endian_row({tag, 4, 0, 1}) + test::big_endian_bytes(value, 4);
  return tiff + std::string(4, '\0');
}

std::vector<int> greys_of(const std::string& file, const vision::ImageOptions& options = {}) {
  const vision::Image image = test::decode_bytes(file, options);
  std::vector<int> greys(static_cast<std::size_t>(image.width()));
  for (std::size_t x = 0; x < greys.size(); ++x) greys[x] = image.data()[3 * x + 1];
  return greys;
}

void check_16_bit_values(const std::function<std::string(const std::vector<int>&)>& file_of) {
  const test::ScratchFolder folder;
  const std::string thermal = file_of({7700, 7900, 7740});
  CHECK_THAT(test::image_refusal(folder, thermal),
             ContainsSubstring("16-bit values lie from 7700 to 7900") && ContainsSubstring("--pixel_range=7700,7900"));
  CHECK(greys_of(thermal, {.range = {{7700, 7900}}}) == std::vector{0, 255, 51});
  CHECK(greys_of(thermal, {.range = {{7720, 7800}}}) == std::vector{0, 255, 64});
  CHECK(greys_of(thermal, {.range = {{0, 65535}}}) == std::vector{30, 31, 30});

  std::vector<int> with_hot_pixel(200, 30000);
  std::fill_n(with_hot_pixel.begin(), 50, 30200);
  with_hot_pixel[0] = 60000;
  for (const std::vector<int>& flat : {{0, 4095}, {0, 1}, {0, 30000, 30200, 65535}, with_hot_pixel}) {
    CHECK_THAT(test::image_refusal(folder, file_of(flat)), ContainsSubstring("little contrast"));
  }
  CHECK(greys_of(file_of({0, 65535})) == std::vector{0, 255});
  CHECK(greys_of(file_of({1000, 20000, 50000})) == std::vector{3, 78, 195});
  CHECK(greys_of(file_of({7700, 7700})) == std::vector{30, 30});
  CHECK(greys_of(file_of({30 * 257, 31 * 257})) == std::vector{30, 31});
}

}  // namespace

TEST_CASE("A 16-bit PNG keeps its contrast, or is refused with the way to state its range") {
  check_16_bit_values(png_of_values);
  CHECK(test::decode_bytes(test::image_case("rgb.png"), {.range = {{10, 20}}}) == test::pillow_pixels("rgb.png"));
  CHECK_THROWS_AS(greys_of(png_of_values({1}), {.range = {{5, 5}}}), ValueError);

  const test::ScratchFolder folder;
  std::filesystem::create_directory(folder / "warm");
  folder.write("warm/a.png", png_of_values({7700, 7900}));
  const auto contrast = [](const vision::Image& image) { return image.pixel(1, 0).red - image.pixel(0, 0).red; };
  CHECK_THROWS_WITH(vision::ImageFolder(folder.path(), contrast), ContainsSubstring("a.png: its 16-bit values"));
  CHECK(vision::ImageFolder(folder.path(), contrast, {.image = {.range = {{7700, 7900}}}})[0].first == 255);
}

TEST_CASE("A DetectionDataset reads 16-bit pictures with its format's range, and lets no other be lost") {
  const test::ScratchFolder folder;
  vision::Annotations set;
  set.classes = {"background"};
  set.images.push_back({folder.write("a.png", png_of_values({7700, 7900})), 0, 2, 1, {}});
  vision::InputFormat format{
      .width = 2, .height = 1, .mean = {0, 0, 0}, .scale = {1, 1, 1}, .pixel_range = {{7700, 7900}}};
  const auto [pixels, boxes, labels] = vision::DetectionDataset(set, format)[0];
  CHECK(pixels.to_vector() == std::vector<float>{0, 0, 0, 255, 255, 255});
  set.image_options.range = std::exchange(format.pixel_range, std::nullopt);
  CHECK_THROWS_WITH(vision::DetectionDataset(set, format),
                    ContainsSubstring("7700 to 7900, but the InputFormat has none"));
}

TEST_CASE("Random pixels come back from a TIFF and a BMP") {
  if (!reads_every_format) SKIP_TEST(lacks_a_format);
  std::mt19937 random(18);
  for (int round = 0; round < 30; ++round) {
    const std::size_t width = 1 + random() % 9;
    const std::size_t height = 1 + random() % 9;
    CAPTURE(width, height);
    const vision::Image image = test::noise_image(static_cast<Index>(width), static_cast<Index>(height));
    std::vector<int> values(image.data(), image.data() + 3 * width * height);
    for (int& value : values) value *= 257;
    CHECK(test::decode_bytes(tiff_of_values(values, {{256, width}, {257, height}, {262, 2}, {277, 3}})) == image);

    // Rows go from the bottom up, with blue first, and are padded to four bytes.
    std::string bmp = test::overwritten(optional_case("rgb.bmp").substr(0, 54), 18,
                                        little_endian_bytes(width, 4) + little_endian_bytes(height, 4));
    for (std::size_t y = height; y-- > 0; bmp.append(width % 4, '\0')) {
      for (std::size_t at = 3 * width * y; at < 3 * width * (y + 1); ++at)
        bmp += static_cast<char>(image.data()[at + 2 - 2 * (at % 3)]);
    }
    CHECK(test::decode_bytes(bmp) == image);
  }
}

TEST_CASE("A 16-bit TIFF keeps its contrast, or is refused with the way to state its range") {
  if (!reads_every_format) SKIP_TEST(lacks_a_format);
  check_16_bit_values([](const std::vector<int>& values) { return tiff_of_values(values); });
  const std::string scan = tiff_of_values({-1000, -600, 30000}, {{339, 2}});
  CHECK_THROWS_WITH(greys_of(scan), ContainsSubstring("signed 16-bit values lie from -1000 to 30000"));
  CHECK(greys_of(scan, {.range = {{-1000, 1000}}}) == std::vector{0, 51, 255});
}

TEST_CASE("Every kind of WebP, TIFF and BMP decodes to Pillow's pixels") {
  if (!reads_every_format) SKIP_TEST(lacks_a_format);
  const std::vector<std::filesystem::path> paths = vision::list_images(test::image_case_path("optional"));
  CHECK(paths.size() == 29);
  for (const std::filesystem::path& path : paths) {
    const std::string name = path.filename();
    CAPTURE(name);
    const bool is_rounded_otherwise = name == "cmyk.tif" || name == "premultiplied.tif" || name == "rgb_565.bmp";
    const vision::Image image = vision::read_image(path);
    CHECK(test::largest_channel_gap(image, test::pillow_pixels("optional/" + name)) <= (is_rounded_otherwise ? 1 : 0));
    const vision::ImageInfo info = vision::read_image_info(path);
    CHECK(vision::ImageSize{info.width, info.height} == image.size());
    CHECK(info.orientation == (name.starts_with("orientation_") ? name[12] - '0' : 1));
    CHECK(vision::check_image(path) == info);
    CHECK_THROWS_WITH(vision::read_image_info(path, {.max_pixels = 21 * 18 - 1}), ContainsSubstring("limit of 377"));
  }
}

TEST_CASE("A WebP, TIFF or BMP that is cut or changed is read as the whole one, or refused") {
  if (!reads_every_format) SKIP_TEST(lacks_a_format);
  const test::ScratchFolder folder;
  std::mt19937 random(18);
  for (const std::filesystem::path& path : vision::list_images(test::image_case_path("optional"))) {
    const std::string whole = test::read_file(path);
    for (int round = 0; round < 10; ++round) {
      const std::string cut = whole.substr(0, 12 + random() % (whole.size() - 12));
      CAPTURE(path, round, cut.size());
      if (const std::string refusal = test::image_refusal(folder, cut); refusal.empty()) {
        CHECK(test::decode_bytes(cut) == test::decode_bytes(whole));
      } else {
        CHECK_THAT(refusal, ContainsSubstring("is truncated"));
      }
      std::string changed = whole;
      changed[random() % whole.size()] = static_cast<char>(random());
      test::image_refusal(folder, changed, {.max_pixels = 100'000});
    }
  }
}

TEST_CASE("A TIFF or BMP that would be misread is refused with the cause") {
  if (!reads_every_format) SKIP_TEST(lacks_a_format);
  const test::ScratchFolder folder;
  const std::vector<int> values{0, 65535, 0, 65535};
  const std::string jpeg = optional_case("jpeg.tif");
  const std::vector<std::pair<std::string, std::string>> files{
      {tiff_of_values(values, {{256, 2}, {258, 32}, {339, 3}}), "32-bit floating-point"},
      {tiff_of_values(values, {{258, 12}}), "12-bit samples"},
      {tiff_of_values(values, {{256, 1}, {277, 4}}), "4 bands"},
      {tiff_of_values(values, {{254, 1}}), "a preview"},
      {tiff_of_values(values, {{259, 34712}}), "lacks its compression"},
      {tiff_of_values(values, {{259, 8}}), "the TIFF is damaged"},
      {test::overwritten(jpeg, jpeg.find("\xff\xda") + 40, "\xff\xd9"), "the TIFF is damaged"},
      {test::overwritten(optional_case("palette.bmp"), 30, "\1"), "run-length"},
  };
  for (const auto& [content, words] : files) CHECK_THAT(test::image_refusal(folder, content), ContainsSubstring(words));
}

TEST_CASE("A huge WebP, TIFF, BMP or EXIF profile needs little memory") {
  if (!reads_every_format) SKIP_TEST(lacks_a_format);
  const std::string side = little_endian_bytes(60000, 4);
  const std::vector<std::pair<std::string, std::string>> files{
      {test::overwritten(optional_case("animated.webp"), 24, side.substr(0, 3) + side.substr(0, 3)), "over the limit"},
      {test::overwritten(optional_case("rgb.bmp"), 18, side + side), "over the limit"},
      {test::overwritten(optional_case("rgb.bmp"), 18, side + little_endian_bytes(4000, 4)), "truncated"},
      {tiff_of_values({1}, {{256, 60000}, {257, 60000}}), "over the limit"},
      {tiff_of_values({1}, {{322, 60000}, {323, 60000}}), "tiles of 60000x60000"},
  };
  const std::string profile = std::string("Raw profile type exif\0\0", 23) + deflated(std::string(8 << 20, '0'));
  const std::string png = png_of_values({0}).insert(33, png_chunk("zTXt", profile));
  CHECK(test::holds_within(7, [&] { return test::decode_bytes(png).width() == 1; }));
  const test::ScratchFolder folder;
  const auto webp =
      folder.write("a.webp", test::overwritten(optional_case("lossy.webp"), 4, little_endian_bytes(1 << 30, 4)));
  std::filesystem::resize_file(webp, (1 << 30) + 8);
  CHECK(test::is_refused_within(32, "limit of 1 GiB", [&] { return vision::read_image(webp); }));
  for (const auto& file : files) {
    CAPTURE(file.second);
    CHECK(test::is_refused_within(32, file.second, [&] { return test::decode_bytes(file.first); }));
  }
}
