// The image readers: any file is read within the limit on pixels, or refused with an IoError.
#include <sampan/vision/image_io.hpp>

#include "fuzzing.hpp"
#include "support/test_data.hpp"

namespace {

using namespace sampan;
using namespace sampan::test::fuzzing;

/// The stored cases of each format that this build reads.
std::vector<std::string> sound_files() {
  std::vector<std::string> files;
  for (const auto& path : vision::list_images(test::stored_file("vision/cases/images"), {.recursive = true})) {
    const detail::ByteSource source(path);
    files.push_back(source.read_text(0, source.size()));
  }
  require(!files.empty(), "the stored cases are found");
  return files;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most, unsigned seed) {
  static const std::vector<std::string> sound = sound_files();
  return mutate(sound, data, size, most, seed);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  vision::ImageOptions options{.max_pixels = 2000};
  // Judging the contrast takes a table of all 16-bit values, which is slow here.
  if (size % 16 != 0) options.range = {100, 50000};
  try {
    const vision::Image image = vision::decode_image(std::as_bytes(std::span(data, size)), options);
    require(!image.empty() && image.width() * image.height() <= options.max_pixels, "an image is within the limit");
  } catch (const IoError& error) {
    require_printable(error.what());
  }
  return 0;
}
// NOLINTEND(readability-identifier-naming)
