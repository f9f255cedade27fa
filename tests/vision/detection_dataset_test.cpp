#include <algorithm>
#include <array>
#include <sampan/data/loader.hpp>
#include <sampan/vision/detection_dataset.hpp>
#include <sampan/vision/generated_scenes.hpp>
#include <sampan/vision/voc.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/files.hpp"
#include "vision/pillow_cases.hpp"

using namespace sampan;

namespace {

constexpr vision::InputFormat small_scene_format{.width = 12, .height = 8};

/// Four scenes on disk, of which the last two are said to have no objects.
vision::Annotations annotated_scenes(const test::ScratchFolder& folder) {
  vision::Annotations annotations;
  annotations.classes = vision::scene_classes();
  for (Index index = 0; index < 4; ++index) {
    vision::LabeledImage scene = vision::generate_scene(1, index, {32, 16});
    if (index >= 2) scene.objects.clear();
    annotations.images.push_back({folder / detail::text("picture ", index, ".png"), index, 32, 16, scene.objects});
    vision::write_image(annotations.images.back().path, scene.image);
  }
  return annotations;
}

}  // namespace

TEST_CASE("A loader makes a tensor and two Raggeds of a detection data set") {
  const test::ScratchFolder folder;
  const vision::DetectionDataset dataset{annotated_scenes(folder), small_scene_format};
  data::DataLoader loader{dataset, data::BatchSampler{data::InOrder{dataset.size()}, 2}};
  Index index = 0;
  for (auto [images, boxes, labels] : loader) {
    std::vector<float> pixels;
    std::vector<float> corners;
    std::vector<std::vector<std::int64_t>> classes(2);
    for (auto& of_image : classes) {
      const vision::AnnotatedImage& annotated = dataset.annotations().images[index++];
      const std::vector<float> input =
          vision::to_input(vision::read_image(annotated.path), {12, 8, vision::ChannelOrder::bgr}).to_vector();
      pixels.insert(pixels.end(), input.begin(), input.end());
      for (const vision::Object& object : annotated.objects) {
        const auto [xmin, ymin, xmax, ymax] = object.box;
        for (const double corner : {xmin / 32, ymin / 16, xmax / 32, ymax / 16})
          corners.push_back(static_cast<float>(corner));
        of_image.push_back(object.label);
      }
    }
    CHECK(images.dims() == Dims{2, 8, 12, 3});
    CHECK(images.to_vector() == pixels);
    CHECK(boxes.values().dims() == Dims{std::ssize(corners) / 4, 4});
    CHECK(boxes.values().to_vector() == corners);
    CHECK(labels.to_vectors() == classes);
  }
  CHECK(index == 4);
}

TEST_CASE("Augmented samples change with the epoch and the seed, and not with the workers", "[threads]") {
  const test::ScratchFolder folder;
  const vision::DetectionDataset dataset{annotated_scenes(folder), small_scene_format, vision::Augmentation{}};
  const auto two_epochs = [&](const data::LoaderOptions& options) {
    data::DataLoader loader{dataset, data::BatchSampler{data::InOrder{dataset.size()}, 2}, options};
    std::array<std::vector<std::vector<float>>, 2> epochs;
    for (auto& epoch : epochs) {
      for (auto [images, boxes, labels] : loader) {
        epoch.push_back(images.to_vector());
        epoch.push_back(boxes.values().to_vector());
      }
    }
    return epochs;
  };
  const auto alone = two_epochs({.seed = 1});
  CHECK(alone[0] != alone[1]);
  CHECK(alone == two_epochs({.workers = 3, .seed = 1}));
  CHECK(alone != two_epochs({.seed = 2}));
}

TEST_CASE("A detection data set names the image that is at fault") {
  const test::ScratchFolder folder;
  vision::Annotations annotations = annotated_scenes(folder);
  const vision::DetectionDataset dataset{annotations, small_scene_format};
  vision::write_image(annotations.images[1].path, vision::Image(16, 32));
  CHECK_THROWS_WITH(
      dataset[1], ContainsSubstring("picture 1.png") && ContainsSubstring("is 16x32") && ContainsSubstring("of 32x16"));
  std::filesystem::remove(annotations.images[2].path);
  CHECK_THROWS_WITH(dataset[2], ContainsSubstring("picture 2.png"));
  CHECK_THROWS_AS(dataset[4], ValueError);

  CHECK_THROWS_AS(vision::DetectionDataset(annotations, {.width = 0}), ValueError);
  CHECK_THROWS_AS(vision::DetectionDataset(annotations, {}, vision::Augmentation{.flip_probability = 2}), ValueError);
  annotations.images[0].objects[0].label = 4;
  CHECK_THROWS_WITH(vision::DetectionDataset(annotations, {}),
                    ContainsSubstring("picture 0.png") && ContainsSubstring("label 4"));
}

TEST_CASE("A scene depends on its arguments alone, and its shapes are apart and of all classes") {
  const RandomState before = random_state();
  std::array<int, 4> counts{};
  for (Index index = 0; index < 40; ++index) {
    const std::vector<vision::Object> objects = vision::generate_scene(2, index, {20, 30}).objects;
    REQUIRE((!objects.empty() && objects.size() <= 3));
    for (std::size_t i = 0; i < objects.size(); ++i) {
      const vision::Box& box = objects[i].box;
      ++counts.at(objects[i].label);
      CHECK((box == box.clipped(20, 30) && box.width() == box.height() && box.width() >= 4 && box.width() <= 11));
      for (std::size_t j = 0; j < i; ++j) CHECK(iou(box, objects[j].box) == 0);
    }
  }
  CHECK((counts[0] == 0 && std::min({counts[1], counts[2], counts[3]}) >= 15));
  CHECK(random_state() == before);
  const vision::LabeledImage scene = vision::generate_scene(2, 3, {16, 16});
  CHECK(scene == vision::generate_scene(2, 3, {16, 16}));
  CHECK(scene != vision::generate_scene(3, 2, {16, 16}));
  CHECK_THROWS_WITH(vision::generate_scene(0, 0, {100, 8}), ContainsSubstring("at least 16"));
}

TEST_CASE("Written scenes read back as Pascal VOC") {
  const test::ScratchFolder folder;
  vision::write_scenes(folder / "new", 6, {48, 32}, 7);
  const vision::Annotations annotations = vision::read_voc(folder / "new");
  CHECK(annotations.classes == vision::scene_classes());
  REQUIRE(annotations.images.size() == 6);
  CHECK(std::filesystem::path(annotations.images[5].path).filename() == "scene_00005.jpg");
  for (Index index = 0; index < 6; ++index) {
    const vision::LabeledImage scene = vision::generate_scene(7, index, {48, 32});
    CHECK(annotations.images[index].objects == scene.objects);
    CHECK(vision::read_image(annotations.images[index].path) == vision::decode_image(vision::encode_jpeg(scene.image)));
  }
}
