#include <random>
#include <sampan/vision/image_io.hpp>
#include <string>
#include <utility>
#include <vector>

#include "support/catch.hpp"
#include "vision/image_cases.hpp"

using namespace sampan;
using test::image_refusal;

TEST_CASE("An image cut at any byte of its pixels is refused as truncated") {
  const test::ScratchFolder folder;
  for (const std::string name : {"baseline.jpg", "progressive.jpg", "restarts.jpg", "palette.png", "grey_1.png"}) {
    const std::string whole = test::image_case(name);
    const std::size_t end_marker = name.ends_with("jpg") ? 2 : 12;
    std::vector<std::size_t> missed;
    for (std::size_t size = 8; size < whole.size() - end_marker; ++size) {
      try {
        test::decode_bytes(whole.substr(0, size));
        missed.push_back(size);
      } catch (const IoError& error) {
        if (std::string(error.what()).find("is truncated") == std::string::npos) missed.push_back(size);
      }
    }
    CAPTURE(name, missed);
    CHECK(missed.empty());

    const std::string cut = whole.substr(0, whole.size() - 30);
    CHECK_THAT(image_refusal(folder, cut), ContainsSubstring(detail::text("truncated: its ", cut.size(), " bytes")));
    CHECK(vision::read_image_info(folder / "photo.jpg").width == 21);
    CHECK(!image_refusal(folder, cut + std::string(3000, '\0')).empty());
  }
}

TEST_CASE("Damage that libjpeg would only warn of is an error") {
  const test::ScratchFolder folder;
  const std::string jpeg = test::image_case("restarts.jpg");
  const std::size_t restart = jpeg.rfind("\xff\xd1");
  const auto damaged = ContainsSubstring("the JPEG is damaged");
  CHECK_THAT(image_refusal(folder, jpeg.substr(0, jpeg.size() - 40) + "\xff\xd9"), damaged);
  CHECK_THAT(image_refusal(folder, test::overwritten(jpeg, restart, "\xff\xd5")), damaged);
  CHECK_THAT(image_refusal(folder, std::string(jpeg).erase(restart - 20, 20)), damaged);
  CHECK_THAT(image_refusal(folder, test::overwritten(jpeg, jpeg.find("\xff\xc0") + 4, "\x0c")),
             ContainsSubstring("this kind of JPEG cannot be read"));
  CHECK_THAT(image_refusal(folder, test::overwritten(jpeg, jpeg.find("\xff\xc0"), "\xff\xc5")),
             ContainsSubstring("this kind of JPEG cannot be read"));
}

TEST_CASE("A JPEG scan's leftover data is refused, and its padding is read") {
  const test::ScratchFolder folder;
  for (const std::string name : {"baseline.jpg", "progressive.jpg", "restarts.jpg"}) {
    CAPTURE(name);
    const std::string jpeg = test::image_case(name);
    const auto ending_in = [&](const std::string& bytes) { return std::string(jpeg).insert(jpeg.size() - 2, bytes); };
    std::string scan = test::image_case("baseline.jpg").substr(640, 40);
    std::erase(scan, '\xff');
    CHECK_THAT(image_refusal(folder, ending_in(scan)), ContainsSubstring("bytes of a scan are left over"));
    for (const char filler : {'\0', '\xff', '\xaa'}) {
      for (const std::size_t count : {1, 2, 9, 5000}) {
        CHECK(test::decode_bytes(ending_in(std::string(count, filler))) == test::pillow_pixels(name));
      }
    }
  }
  // libjpeg adds up the padding of several restart intervals in one warning.
  for (std::size_t count = 1; count < 20; ++count) {
    std::string padded = test::image_case("restarts.jpg");
    for (const char marker : {'\xd0', '\xd1', '\xd2', '\xd3', '\xd9'}) {
      padded.insert(padded.rfind(std::string{'\xff', marker}), marker == '\xd9' ? 20 : count, '\0');
    }
    CHECK(test::decode_bytes(padded) == test::pillow_pixels("restarts.jpg"));
  }
}

TEST_CASE("A changed bit anywhere in a PNG's header, palette or pixels is an error") {
  const std::string png = test::image_case("palette_2.png");
  for (std::size_t place = 0; place < png.size() - 12; ++place) {
    std::string changed = png;
    changed[place] ^= static_cast<char>(1 << place % 8);
    CAPTURE(place);
    CHECK_THROWS_AS(test::decode_bytes(changed), IoError);
  }
}

TEST_CASE("Other formats are refused by name") {
  const test::ScratchFolder folder;
  for (const std::string name : {"GIF", "PPM", "ICO", "AVIF"}) {
    CHECK_THAT(image_refusal(folder, test::image_case("foreign/" + name)),
               ContainsSubstring("TIFF or BMP, but its format is ") && ContainsSubstring(name));
  }
  const std::vector<std::pair<std::string, std::string>> others{
      {test::big_endian_bytes(24, 4) + "ftypheic", "HEIC"},
      {std::string(128, '\0') + "DICM", "DICOM"},
      {"", "it is empty"},
      {"\r\n<!DOCTYPE html><html>", "a web page"},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {"<?xml version=\"1.0\"?><annotation>", "an XML file"},
      {test::image_case("rgb.png").erase(4, 1), "copied as text"},
      {test::overwritten(test::image_case("rgb.png"), 12, "CgBI"), "Apple"},
      {"\x1b[2Jtext", "starts with '\\x1b[2Jtext'"},
  };
  for (const auto& [content, words] : others) CHECK_THAT(image_refusal(folder, content), ContainsSubstring(words));
  CHECK_THROWS_WITH(vision::read_image(folder / "absent.png"), ContainsSubstring("absent.png: cannot open it"));
  CHECK_THROWS_WITH(vision::check_image(folder.path()), ContainsSubstring("this is a folder"));
  CHECK_THROWS_AS(vision::decode_image({}), IoError);
}

TEST_CASE("A huge image is refused at a limit that an option moves") {
  const test::ScratchFolder folder;
  const std::string jpeg = test::image_case("progressive.jpg");
  const std::string png = test::image_case("rgb.png");
  const auto png_of = [&](std::size_t width, std::size_t height) {
    return test::overwritten(png, 16, test::big_endian_bytes(width, 4) + test::big_endian_bytes(height, 4));
  };
  const std::string huge_jpeg = test::overwritten(jpeg, jpeg.find("\xff\xc2") + 5, "\xea\x60\xea\x60");
  const auto over = ContainsSubstring("60000x60000 pixels, over the limit of 250000000; if the image is genuine");
  CHECK_THAT(image_refusal(folder, png_of(60000, 60000)), over);
  CHECK_THAT(image_refusal(folder, huge_jpeg), over);
  CHECK_THROWS_WITH(vision::read_image_info(folder / "photo.jpg"), over);
  CHECK(vision::read_image_info(folder / "photo.jpg", {.max_pixels = 3'600'000'000}).width == 60000);
  CHECK_THAT(image_refusal(folder, png_of(0xffffffff, 0xffffffff)), ContainsSubstring("4294967295x4294967295"));
  CHECK_THAT(image_refusal(folder, png_of(0, 5)), ContainsSubstring("claims 0x5"));

  for (const std::string& content : {jpeg, png}) {
    CHECK(image_refusal(folder, content, {.max_pixels = 21 * 18}).empty());
    CHECK_THAT(image_refusal(folder, content, {.max_pixels = 21 * 18 - 1}), ContainsSubstring("limit of 377"));
  }
  CHECK_THROWS_AS(test::decode_bytes(png, {.max_pixels = 0}), ValueError);
}

TEST_CASE("A progressive JPEG's scans are bounded") {
  const test::ScratchFolder folder;
  const std::string jpeg = test::image_case("progressive.jpg");
  CHECK(image_refusal(folder, jpeg, {.max_scans = 10}).empty());
  CHECK_THAT(image_refusal(folder, jpeg, {.max_scans = 9}), ContainsSubstring("more than 9 scans"));
}

TEST_CASE("Mutated images are read or refused, and check_image foretells which") {
  const test::ScratchFolder folder;
  std::mt19937 random(6);
  int refused = 0;
  int tried = 0;
  for (const std::filesystem::path& path : vision::list_images(test::image_case_path())) {
    for (int round = 0; round < 12; ++round, ++tried) {
      std::string content = test::read_file(path);
      const std::size_t place = random() % content.size();
      content[place] = static_cast<char>(random());
      if (round % 4 == 0) content.erase(place, random() % 20);
      CAPTURE(path, round);
      refused += !image_refusal(folder, content, {.max_pixels = 100'000}).empty();
    }
  }
  CHECK(refused > tried / 2);
  CHECK(refused < tried);
}
