#include <algorithm>
#include <array>
#include <atomic>
#include <sampan/vision/image_io.hpp>
#include <sampan/vision/images/codec_support.hpp>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "support/catch.hpp"
#include "vision/image_cases.hpp"

using namespace sampan;
using test::largest_channel_gap;

namespace {

/// The EXIF data of a stored JPEG, with its mark.
std::string exif_segment_of(const std::string& name) {
  const std::string jpeg = test::image_case(name);
  return jpeg.substr(jpeg.find("Exif"), 44);
}

}  // namespace

TEST_CASE("An Image is a value") {
  vision::Image image(3, 2, {1, 2, 3});
  const vision::Image copy = image;
  CHECK(copy == image);
  image.set_pixel(2, 1, {7, 8, 9});
  CHECK(image.row(1)[7] == 8);
  CHECK(copy.pixel(2, 1) == vision::Color{1, 2, 3});
  CHECK(copy != image);
  CHECK(vision::Image(3, 2) != vision::Image(2, 3));

  const std::uint8_t* const pixels = image.data();
  const vision::Image moved = std::move(image);
  CHECK(moved.data() == pixels);
  CHECK(image == vision::Image());  // NOLINT(bugprone-use-after-move)
  CHECK(vision::Image(image).empty());
  CHECK_THROWS_WITH(moved.pixel(3, 0), ContainsSubstring("it is 3x2, and has no pixel (3, 0)"));
}

TEST_CASE("An Image is made from pixels in any format, with gaps between rows") {
  using enum vision::PixelFormat;
  const std::array<std::uint8_t, 17> bytes{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17};
  const auto last_pixel = [&](vision::PixelFormat format, Index stride) {
    return vision::Image(vision::ImageView{bytes.data(), 2, 2, format, stride}).pixel(1, 1);
  };
  CHECK(last_pixel(rgb, 0) == vision::Color{10, 11, 12});
  CHECK(last_pixel(rgb, 9) == vision::Color{13, 14, 15});
  CHECK(last_pixel(bgr, 0) == vision::Color{12, 11, 10});
  CHECK(last_pixel(rgba, 0) == vision::Color{13, 14, 15});
  CHECK(last_pixel(bgra, 9) == vision::Color{16, 15, 14});
  CHECK(last_pixel(gray, 0) == vision::Color{4, 4, 4});

  CHECK_THROWS_WITH(last_pixel(rgb, 2), ContainsSubstring("row_stride is 2, but a row of 2 pixels takes 6 bytes"));
  CHECK_THROWS_AS(last_pixel(rgb, -6), ValueError);
  CHECK_THROWS_WITH(vision::Image(vision::ImageView{nullptr, 2, 2}), ContainsSubstring("null pointer"));
  CHECK_THROWS_WITH(vision::Image(0, 5), ContainsSubstring("the image is 0x5"));
  CHECK_THROWS_AS(vision::Image(Index{1} << 40, Index{1} << 40), ValueError);
}

TEST_CASE("Every kind of JPEG and PNG decodes to Pillow's pixels, whatever its name") {
  const std::vector<std::filesystem::path> paths = vision::list_images(test::image_case_path());
  CHECK(paths.size() == 41);
  for (const std::filesystem::path& path : paths) {
    const std::string name = path.filename();
    CAPTURE(name);
    const vision::Image image = vision::read_image(path);
    CHECK(largest_channel_gap(image, test::pillow_pixels(name)) == 0);
    CHECK(test::decode_bytes(test::image_case(name)) == image);

    const vision::ImageInfo info = vision::read_image_info(path);
    CHECK(vision::ImageSize{info.width, info.height} == image.size());
    CHECK(vision::ImageSize{info.stored_width, info.stored_height} == vision::ImageSize{21, 18});
    CHECK(info.orientation == (name.starts_with("orientation_") ? name[12] - '0' : 1));
    CHECK(vision::check_image(path) == info);
  }
}

TEST_CASE("A box in stored pixels lands on the same pixels of the upright image") {
  const vision::Image stored = test::pillow_pixels("orientation_1.jpg");
  const auto colors_in = [](const vision::Image& image, const vision::Box& box) {
    std::vector<int> colors;
    for (auto y = static_cast<Index>(box.ymin); y < static_cast<Index>(box.ymax); ++y) {
      for (auto x = static_cast<Index>(box.xmin); x < static_cast<Index>(box.xmax); ++x) {
        const auto [red, green, blue] = image.pixel(x, y);
        colors.push_back(red << 16 | green << 8 | blue);
      }
    }
    std::ranges::sort(colors);
    return colors;
  };
  const vision::Box box{2, 3, 9, 7};
  for (int orientation = 1; orientation <= 8; ++orientation) {
    const std::string name = detail::text("orientation_", orientation, ".jpg");
    CAPTURE(name);
    const vision::Box upright = vision::upright_box(box, vision::read_image_info(test::image_case_path(name)));
    CHECK(colors_in(test::pillow_pixels(name), upright) == colors_in(stored, box));
  }
  CHECK_THROWS_AS(vision::upright_box(box, {.orientation = 9}), ValueError);
}

TEST_CASE("A photograph of several pieces and strips is turned upright") {
  const std::string jpeg = test::text_of(vision::encode_jpeg(test::noise_image(270, 200), {.quality = 100}));
  REQUIRE(jpeg.size() > detail::CodecInput::piece_for_pixels);
  const vision::Image stored = test::decode_bytes(jpeg);
  CHECK(largest_channel_gap(stored, test::noise_image(270, 200)) <= 4);

  const vision::Image upright =
      test::decode_bytes(test::with_jpeg_segment(jpeg, '\xe1', exif_segment_of("orientation_6.jpg")));
  vision::Image clockwise(200, 270);
  for (Index y = 0; y < 200; ++y) {
    for (Index x = 0; x < 270; ++x) clockwise.set_pixel(199 - y, x, stored.pixel(x, y));
  }
  CHECK(upright == clockwise);
}

TEST_CASE("EXIF data is found behind XMP and a thumbnail, wherever a piece ends") {
  const std::string thumbnail = test::image_case("orientation_3.jpg");
  const vision::Image expected = test::pillow_pixels("orientation_6.jpg");
  for (std::size_t size = 4050; size < 4100; ++size) {
    std::string xmp = "http://ns.adobe.com/xap/1.0/" + thumbnail;
    xmp.resize(size, ' ');
    CHECK(test::decode_bytes(test::with_jpeg_segment(test::image_case("orientation_6.jpg"), '\xe1', xmp)) == expected);
  }
}

TEST_CASE("Malformed EXIF data leaves a picture as it is stored") {
  const std::string exif = exif_segment_of("orientation_6.jpg");
  const vision::Image stored = test::pillow_pixels("baseline.jpg");
  const auto decoded = [](const std::string& data) {
    return test::decode_bytes(test::with_jpeg_segment(test::image_case("baseline.jpg"), '\xe1', data));
  };
  constexpr std::size_t value = 36;
  REQUIRE(exif[value] == 6);
  CHECK(decoded(exif.substr(0, value + 2)) == test::pillow_pixels("orientation_6.jpg"));
  for (std::size_t size = 0; size < value + 2; ++size) CHECK(decoded(exif.substr(0, size)) == stored);
  CHECK(decoded(test::overwritten(exif, value, "\x09")) == stored);
  CHECK(decoded(test::overwritten(exif, value, std::string(1, '\0'))) == stored);
  CHECK(decoded(test::overwritten(exif, 6, "XX")) == stored);
  CHECK(decoded(test::overwritten(exif, 10, "\xfe\xff\xff\xff")) == stored);                // the directory's offset
  CHECK(decoded(test::overwritten(exif, 14, "\xff\xff\x0f\x01").substr(0, 28)) == stored);  // its count
}

TEST_CASE("The harmless oddities of real files change nothing") {
  const test::ScratchFolder folder;
  const auto same_as = [&](const std::string& name, const std::string& content) {
    const std::filesystem::path path = folder.write("a photo é.JPG", content);
    vision::check_image(path);
    return vision::read_image(path) == test::pillow_pixels(name);
  };
  for (const std::string name : {"baseline.jpg", "progressive.jpg", "restarts.jpg"}) {
    CAPTURE(name);
    const std::string jpeg = test::image_case(name);
    CHECK(same_as(name, jpeg + "a video follows \xff\xd8\xff\x02"));
    CHECK(same_as(name, jpeg + std::string(5000, '\0')));
    CHECK(same_as(name, jpeg.substr(0, jpeg.size() - 2)));
    CHECK(same_as(name, std::string(jpeg).insert(jpeg.size() - 2, "bytes before the end marker")));
    CHECK(same_as(name, std::string(jpeg).insert(jpeg.find("\xff\xdb"), "bytes between segments")));
    CHECK(same_as(name, test::overwritten(jpeg, jpeg.find("JFIF") + 5, "\x02")));
    CHECK(same_as(name, test::with_jpeg_segment(jpeg, '\xe2', std::string(65533, '\xff'))));
  }
  const std::string jpeg = test::image_case("baseline.jpg");
  // Samsung's phones write zeros for a sequential scan's range of coefficients.
  CHECK(same_as("baseline.jpg", test::overwritten(jpeg, jpeg.find("\xff\xda") + 11, std::string(3, '\0'))));

  const std::string png = test::image_case("rgb.png");
  const std::size_t pixels = png.find("IDAT") - 4;
  CHECK(same_as("rgb.png", png + "trailing bytes"));
  CHECK(same_as("rgb.png", png.substr(0, png.size() - 12)));
  for (const std::size_t size : {10, 8'100'000}) {
    const std::string text_with_wrong_checksum = test::big_endian_bytes(size, 4) + "iTXt" + std::string(size + 4, 'x');
    CHECK(same_as("rgb.png", std::string(png).insert(pixels, text_with_wrong_checksum)));
  }
}

TEST_CASE("PNG keeps every pixel, and JPEG nearly, from a view in any format") {
  using enum vision::PixelFormat;
  const vision::Image noise = test::noise_image(60, 50);
  for (const vision::PixelFormat format : {rgb, bgr, rgba, bgra, gray}) {
    const vision::ImageView view{noise.data(), 41, 50, format, 180};
    CHECK(vision::decode_image(vision::encode_png(view)) == vision::Image(view));
    CHECK(largest_channel_gap(vision::decode_image(vision::encode_jpeg(view, {.quality = 100})), vision::Image(view)) <=
          4);
  }
  // The same encoder, at the same settings, wrote the stored case.
  CHECK(test::text_of(vision::encode_jpeg(test::pillow_pixels("rgb.png"), {.quality = 75})) ==
        test::image_case("baseline.jpg"));
}

TEST_CASE("write_image follows the extension, and a refusal keeps the old file") {
  const test::ScratchFolder folder;
  const vision::Image image = test::noise_image(9, 7);
  vision::write_image(folder / "new/a.PNG", image);
  CHECK(test::read_file(folder / "new/a.PNG").starts_with("\x89PNG"));
  CHECK(vision::read_image(folder / "new/a.PNG") == image);
  vision::write_image(folder / "a.jpeg", image, {.quality = 40});
  const std::string written = test::read_file(folder / "a.jpeg");
  CHECK(written == test::text_of(vision::encode_jpeg(image, {.quality = 40})));

  CHECK_THROWS_WITH(vision::write_image(folder / "a.bmp", image), ContainsSubstring("a.bmp: cannot tell which format"));
  CHECK_THROWS_WITH(vision::write_image(folder / "a.jpeg", image, {.quality = 0}), ContainsSubstring("quality is 0"));
  CHECK_THROWS_WITH(vision::write_image(folder / "a.jpeg", vision::Image()), ContainsSubstring("the image is 0x0"));
  CHECK_THROWS_WITH(vision::write_image(folder / "a.jpeg", vision::Image(70000, 1)), ContainsSubstring("write a PNG"));
  CHECK(test::read_file(folder / "a.jpeg") == written);
  CHECK(folder.entries() == 2);
}

TEST_CASE("Threads decode, fail and encode side by side", "[threads]") {
  std::atomic<int> right = 0;
  std::vector<std::thread> threads;
  for (const std::string name : {"baseline.jpg", "progressive.jpg", "interlaced.png", "palette.png"}) {
    threads.emplace_back([&right, name] {
      for (int round = 0; round < 20; ++round) {
        const vision::Image image = vision::read_image(test::image_case_path(name));
        right += vision::decode_image(vision::encode_png(image)) == test::pillow_pixels(name);
        try {
          test::decode_bytes(test::text_of(vision::encode_jpeg(image)).substr(0, 700));
        } catch (const IoError&) {
          ++right;
        }
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(right == 160);
}
