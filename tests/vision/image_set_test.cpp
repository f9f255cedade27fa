#include <filesystem>
#include <sampan/vision/datasets/image_set.hpp>
#include <string>

#include "support/catch.hpp"
#include "vision/annotation_checks.hpp"

namespace sampan::test {

TEST_CASE("an ImageSet knows a picture that was moved, renamed or resized, and no other of its name") {
  const ScratchFolder folder;
  const auto picture = [&](const std::string& name, const std::string& content, Index side, double right) {
    return vision::AnnotatedImage{write_below(folder, name, content), 0, side, side, {{{0, 0, right, right}}}};
  };
  vision::Annotations annotations;
  annotations.images = {picture("train/1.jpg", std::string(70'000, 'a') + "first", 600, 7)};
  vision::ImageSet trained;
  CHECK_FALSE(trained.contains(annotations.images[0]));
  trained.add(annotations);

  const vision::AnnotatedImage other = picture("test/1.jpg", std::string(70'000, 'a') + "other", 600, 8);
  annotations.images = {picture("moved/2.jpg", std::string(70'000, 'a') + "first", 600, 9), other,
                        picture("small/1.png", "resized", 200, 7.0 / 3)};
  CHECK(vision::without_images_of(trained, annotations).images == std::vector{other});
  CHECK(trained.contains(folder / "moved/2.jpg"));
  CHECK_THROWS_AS(trained.contains(folder / "absent.jpg"), IoError);
}

TEST_CASE("an ImageSet's text holds the files' checksums") {
  const ScratchFolder folder;
  vision::ImageSet images;
  images.add(folder.write("a", "123456789"));
  // The published check values: 091e01de for Adler-32, and cbf43926 for CRC-32.
  CHECK(images.to_text() == "091ecbf43926");
  CHECK(vision::ImageSet::from_text("091ecbf43926") == images);
  for (const char* damaged : {"091ecbf4392", "091ecbf4392x", "-91ecbf43926"})
    CHECK_FALSE(vision::ImageSet::from_text(damaged));
}

}  // namespace sampan::test
