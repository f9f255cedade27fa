#include <algorithm>
#include <array>
#include <sampan/io/checkpoint.hpp>
#include <sampan/models/detector.hpp>
#include <sampan/models/ssd/fit_detector.hpp>
#include <sampan/nn/sequential.hpp>
#include <sampan/nn/summary.hpp>
#include <sampan/vision/generated_scenes.hpp>
#include <string>
#include <thread>
#include <vector>

#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/saved_forms.hpp"
#include "support/test_data.hpp"

namespace {

using namespace sampan;

using SsdImages = Tensor<Shape<dyn, dyn, dyn, 3>>;

models::DetectorSettings narrow_settings() {
  return {.classes = {"background", "a \"disc\"", "carré"},
          .input = {.width = 56, .height = 40, .mean = {100, 110, 120}},
          .extras = models::ssd_extras(1.0 / 16),
          .mobilenet = models::MobileNetOptions{.width = 1.0 / 16}};
}

/// As a user would write one.
struct PlainBackbone {
  nn::Sequential<nn::Conv2d<3, 4, Window{.size = 3, .stride = 4}>, nn::BatchNorm<4>, nn::Relu> body;
  SAMPAN_MEMBERS(body)

  static std::array<Index, 1> feature_channels() { return {4}; }
  auto feature_maps(const auto& images) const { return std::array{body(images)}; }
};

/// Notes the size of each batch that it gets.
struct WatchedBackbone : PlainBackbone {
  std::vector<Index>* batches = nullptr;

  auto feature_maps(const auto& images) const {
    batches->push_back(images.dims()[0]);
    return PlainBackbone::feature_maps(images);
  }
};

/// A range that can be read once, and has each frame in the same buffer.
struct Camera {
  Index frames;
  Index taken = 0;
  vision::Image buffer{20, 12};

  struct iterator {
    using value_type = vision::ImageView;
    using difference_type = std::ptrdiff_t;
    Camera* camera;

    vision::ImageView operator*() const {
      std::fill_n(camera->buffer.data(), 20 * 12 * 3, static_cast<std::uint8_t>(camera->taken));
      return camera->buffer;
    }
    iterator& operator++() { return ++camera->taken, *this; }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return camera->taken == camera->frames; }
  };
  iterator begin() { return {this}; }
  static std::default_sentinel_t end() { return {}; }
};

const std::string stored_detector = sampan::test::stored_file("models/cases/detector-v1.safetensors");
constexpr models::DetectOptions anything{.score_threshold = 0.01};

}  // namespace

TEST_CASE("MobileNet-SSD has 5,796,089 trainable values and 1,917 priors") {
  CHECK(nn::count_parameters(models::mobilenet_ssd(21)).trainable == 5'796'089);
  const auto net = models::mobilenet_ssd(21, 1.0 / 32);
  const auto output = net(SsdImages::randn({1, 300, 300, 3}));
  CHECK(output.locations.dims() == Dims{1, 1917, 4});
  CHECK(output.scores.dims() == Dims{1, 1917, 21});
  CHECK(net.priors(output).dims() == Dims{1917, 4});
  CHECK(output.grids == std::vector<Size2d>{19, 10, 5, 3, 2, 1});
}

TEST_CASE("SSD's priors follow the size of its input") {
  const auto net = models::mobilenet_ssd(2, 1.0 / 32);
  for (const Size2d size : {Size2d(1, 1), Size2d(33, 130), Size2d(97, 16)}) {
    const auto output = net(SsdImages::randn({2, size.rows, size.columns, 3}));
    CHECK(output.grids == models::ssd_grids(size));
    const auto priors = net.priors(output);
    CHECK(priors.extent<0>() == output.scores.extent<1>());
    CHECK(priors.at(0, 2) - priors.at(0, 0) == Approx(0.2));
    CHECK(priors.at(0, 2) + priors.at(0, 0) == Approx(1.0 / static_cast<double>(output.grids[0].columns)));
  }
}

TEST_CASE("fitted priors cover small objects, on a finer map") {
  for (const auto& [side, finest] : {std::pair(18.0, 38), std::pair(40.0, 19)}) {
    vision::Annotations annotations;
    annotations.classes = {"background", "rare", "common"};
    for (int image = 0; image < 20; ++image) {
      const double at = 13.7 * image;
      annotations.images.push_back(
          {"", image, 300, 300, {{{at, 7, at + side, 7 + side}, 1}, {{0, 0, 90, 80}, 2}, {{99, 99, 200, 250}, 2}}});
    }
    auto settings = narrow_settings();
    settings.input = {};
    settings = models::with_fitted_priors(settings, annotations);
    const auto net = models::mobilenet_ssd(settings);
    const auto output = net(SsdImages::randn({1, 300, 300, 3}));
    CHECK(output.grids == models::ssd_grids(settings));
    CHECK(output.grids[0] == finest);
    CHECK(vision::prior_coverage(annotations, net.priors(output))[1] >= 0.9);
    const auto usual = vision::prior_boxes(vision::mobilenet_ssd_priors(), models::ssd_grids(Size2d(300)));
    CHECK(vision::prior_coverage(annotations, usual)[1] == 0);
  }
}

TEST_CASE("SSD has a finite loss and gradients on a batch without objects, and on a batch of one") {
  auto net = models::mobilenet_ssd(3, 1.0 / 32);
  using Boxes = Ragged<Shape<4>>;
  const auto none = net.loss(SsdImages::randn({2, 20, 20, 3}), Boxes(Boxes::Values::zeros({0, 4}), Lengths({0, 0})),
                             RaggedIds<>(RaggedIds<>::Values::zeros({0}), Lengths({0, 0})));
  const auto one = net.loss(SsdImages::randn({1, 20, 20, 3}),
                            Boxes(Boxes::Values{0.1F, 0.2F, 0.8F, 0.9F}, Lengths({1})), RaggedIds<>{{2}});
  CHECK((none.item() == 0 && one.item() > 0));
  (none + one).backward();
  for_each_parameter(net, [](const std::string& name, const auto& parameter) {
    INFO(name);
    CHECK(std::isfinite(sum(parameter.grad()).item()));
  });
}

TEST_CASE("SSD refuses options that do not fit its backbone") {
  const auto make = [](const models::SsdOptions& options) { return models::Ssd(PlainBackbone{}, options); };
  CHECK_THROWS_WITH(make({.classes = 2}), ContainsSubstring("1 feature maps and the 4 extras, but got 6"));
  CHECK_THROWS_WITH(make({1, {{{0.5, 0.5}}}, {}}), ContainsSubstring("at least 2 classes"));
  CHECK_THROWS_WITH(make({2, {{{0.5, -1}}}, {}}), ContainsSubstring("must be positive"));
  CHECK_THROWS_WITH(models::mobilenet_ssd(21, 0), ContainsSubstring("width factor"));

  const auto net = make({2, {{{0.5, 0.5}}}, {}});
  const auto images = SsdImages::randn({1, 8, 8, 3});
  CHECK_THROWS_WITH(net.detect(images), ContainsSubstring("nn::eval"));
  CHECK_THROWS_WITH(net.loss(images, {}, {}, {.variances = {1, 1, 1, 1}}), ContainsSubstring("usual variances"));
}

TEST_CASE("a detector finds the prior that its heads point at, in the picture's pixels") {
  const models::DetectorSettings settings{.classes = {"background", "thing"},
                                          .input = {.width = 7, .height = 3},
                                          .priors = {{{0.25, 1.5}}},
                                          .extras = {},
                                          .mobilenet = {}};
  models::Ssd net(PlainBackbone{}, settings.ssd_options());
  for_each_parameter(net, [](const std::string& /*name*/, auto& parameter) { parameter.fill(0); });
  net.heads[0].score.bias.assign(Tensor<Shape<2>>{0, std::log(3.0F)});
  const test::ScratchFolder folder;
  models::save_detector(folder.path(), net, settings);
  CHECK_THROWS_WITH(models::Detector<>::load(folder.path()), ContainsSubstring("its backbone is no MobileNet"));

  const auto detector = models::Detector<Cpu, PlainBackbone>::load(folder.path(), {});
  const std::vector<models::NamedDetection> found = detector.detect(vision::Image(80, 30));
  REQUIRE(found.size() == 2);
  CHECK(found[0].box == vision::Box{10, 0, 30, 30});
  CHECK(found[1].box == vision::Box{50, 0, 70, 30});
  CHECK((found[0].name == "thing" && found[0].score == Approx(0.75)));
  CHECK(detector.detect(vision::Image(80, 30), {.score_threshold = 0.8}).empty());
  CHECK_THROWS_WITH(detector.detect(vision::Image(80, 30), {.score_threshold = 30}), ContainsSubstring("from 0 to 1"));
  CHECK_THROWS_WITH(detector.detect(vision::Image(80, 30), {.max_detections = -2}),
                    ContainsSubstring("max_detections"));
  CHECK(detector.detect(vision::Image(80, 30), {.max_detections = 1}).size() == 1);
}

TEST_CASE("a detector is the same from a file, from memory and from a checkpoint, on any form of a picture") {
  models::DetectorSettings settings = narrow_settings();
  auto net = models::mobilenet_ssd(settings);
  const test::ScratchFolder folder;
  io::save_checkpoint(folder / "checkpoint", net, settings);
  const models::Detector<> detector(net, settings);
  detector.save(folder / "saved");
  const vision::Image image = vision::generate_scene(0, 0, {70, 50}).image;
  const auto expected = detector.detect(image, anything);
  REQUIRE(expected.size() > 10);

  const RandomState random = random_state();
  const auto from_memory = models::Detector<>::load(test::bytes_of(test::read_file(folder / "saved")));
  CHECK(random_state() == random);
  for (const auto& loaded :
       {models::Detector<>::load(folder / "saved"), models::Detector<>::load(folder / "checkpoint"), from_memory}) {
    CHECK(loaded.settings() == settings);
    CHECK(loaded.detect(image, anything) == expected);
  }
  CHECK(detector.detect(vision::encode_png(image), anything) == expected);
  std::vector<std::uint8_t> bgra(std::size_t{50} * 300);
  for (Index i = 0; i < Index{70} * 50 * 3; ++i) bgra[i / 210 * 300 + i % 210 / 3 * 4 + 2 - i % 3] = image.data()[i];
  CHECK(detector.detect({bgra.data(), 70, 50, vision::PixelFormat::bgra, 300}, anything) == expected);
  CHECK_THROWS_AS(detector.detect(test::bytes_of("no picture")), IoError);

  settings.classes[1] = "other";
  CHECK_THROWS_WITH(io::load_checkpoint(folder / "checkpoint", net, settings), ContainsSubstring("'classes' was"));
  settings.classes.pop_back();
  CHECK_THROWS_WITH(models::save_detector(folder / "saved", net, settings), ContainsSubstring("the settings name 2"));
}

TEST_CASE("a batch of frames gives what each frame gives alone") {
  const auto detector = models::Detector<>::load(stored_detector);
  std::vector<vision::Image> frames;
  std::vector<std::vector<std::byte>> files;
  std::vector<std::vector<models::NamedDetection>> alone;
  for (Index scene = 0; scene < 5; ++scene) {
    frames.push_back(vision::generate_scene(2, scene, {40 + 17 * scene, 90 - 11 * scene}).image);
    files.push_back(vision::encode_png(frames.back()));
    alone.push_back(detector.detect(frames.back(), anything));
    REQUIRE(alone.back().size() > 10);
  }
  for (const Index batch_size : {1, 2, 5, 64}) {
    CHECK(detector.detect(frames, {.score_threshold = 0.01, .batch_size = batch_size}) == alone);
  }
  CHECK(detector.detect(files, anything) == alone);
  CHECK(detector.detect(frames, {.score_threshold = 0.01, .max_detections = 1}).back() == std::vector{alone[4][0]});

  frames[3] = {};
  files[4].resize(40);
  CHECK_THROWS_AS(detector.detect(frames), ValueError);
  CHECK_THROWS_WITH(detector.detect(frames, {.batch_size = 2}), ContainsSubstring("frame 3: "));
  CHECK_THROWS_AS(detector.detect(files), IoError);
  CHECK_THROWS_WITH(detector.detect(files), ContainsSubstring("frame 4: "));
  frames.clear();
  CHECK(detector.detect(frames).empty());
  CHECK_THROWS_WITH(detector.detect(frames, {.score_threshold = 30}), ContainsSubstring("from 0 to 1"));
  CHECK_THROWS_WITH(detector.detect(frames, {.batch_size = 0}), ContainsSubstring("batch_size"));
}

TEST_CASE("a long range of frames is read once, and goes through the network a few at a time") {
  const models::DetectorSettings settings{.classes = {"background", "thing"},
                                          .input = {.width = 7, .height = 3},
                                          .priors = {{{0.5, 0.5}}},
                                          .extras = {},
                                          .mobilenet = {}};
  std::vector<Index> batches;
  manual_seed(0);
  const models::Detector<Cpu, WatchedBackbone> detector(
      models::Ssd(WatchedBackbone{{}, &batches}, settings.ssd_options()), settings);
  const auto found = detector.detect(Camera{100}, {.score_threshold = 0, .batch_size = 30});
  CHECK(batches == std::vector<Index>{30, 30, 30, 10});

  std::vector<std::vector<models::NamedDetection>> alone;
  for (const vision::ImageView frame : Camera{100}) alone.push_back(detector.detect(frame, {.score_threshold = 0}));
  CHECK(found == alone);
  CHECK(found[0] != found[1]);
}

TEST_CASE("a detector and its checkpoints keep the range of 16-bit pictures") {
  models::DetectorSettings settings = narrow_settings();
  const test::ScratchFolder folder;
  io::save_checkpoint(folder / "none", settings);
  settings.input.pixel_range = {20000, 30000};
  models::save_detector(folder / "saved", models::mobilenet_ssd(settings), settings);
  const auto detector = models::Detector<>::load(folder / "saved");
  const std::string picture = test::stored_file("vision/cases/images/grey_16.png");
  const auto found = detector.detect(test::bytes_of(test::read_file(picture)), anything);
  CHECK(found == detector.detect(vision::read_image(picture, {.range = {{20000, 30000}}}), anything));
  CHECK(found != detector.detect(vision::read_image(picture), anything));

  CHECK_THROWS_WITH(io::load_checkpoint(folder / "none", settings), ContainsSubstring("[20000,30000]"));
  settings.input.pixel_range = {0, 65535};
  CHECK_NOTHROW(io::load_checkpoint(folder / "none", settings));
}

TEST_CASE("a detector serves several threads at once", "[threads]") {
  const auto detector = models::Detector<>::load(stored_detector);
  const auto run = [&](Index scene) {
    const auto file = vision::encode_jpeg(vision::generate_scene(1, scene, {64, 48}).image);
    return scene % 2 == 0 ? detector.detect(file, anything) : detector.detect(std::array{file, file}, anything)[1];
  };
  std::array<std::vector<models::NamedDetection>, 8> found;
  std::vector<std::thread> threads;
  threads.reserve(found.size());
  for (Index scene = 0; scene < 8; ++scene) threads.emplace_back([&, scene] { found.at(scene) = run(scene); });
  for (std::thread& thread : threads) thread.join();
  for (Index scene = 0; scene < 8; ++scene) CHECK(found.at(scene) == run(scene));
  CHECK(found[0] != found[1]);
}

TEST_CASE("a detector of format 1 loads, and a false one is refused") {
  const auto detector = models::Detector<>::load(stored_detector);
  models::DetectorSettings expected = narrow_settings();
  expected.input.height = 33;
  expected.input.width = 47;
  expected.input.mean.fill(127.5);
  CHECK(detector.settings() == expected);
  // Its weights are those that Paddle ran.
  const io::SafetensorsReader run(sampan::test::stored_file("models/cases/paddle-ssd-run.safetensors"));
  const auto pixels = cast<std::uint8_t>(run.read<Shape<1, 33, 47, 3>>("pixels")).to_vector();
  const auto scores =
      detector.network()(unsqueeze<0>(vision::to_input({pixels.data(), 47, 33}, detector.settings().input))).scores;
  CHECK(max(abs(scores - run.read<Shape<dyn, dyn, dyn>>("scores"))).item() < 1e-4F);

  const test::ScratchFolder folder;
  const auto refused = [&](const char* old, const char* fresh, const std::string& message) {
    io::Metadata metadata = io::SafetensorsReader(stored_detector).metadata();
    metadata["detector"] = test::replaced(metadata["detector"], old, fresh);
    io::save_weights(folder / "false", detector.network(), metadata);
    CHECK_THROWS_WITH(models::Detector<>::load(folder / "false"),
                      ContainsSubstring("false: ") && ContainsSubstring(message));
  };
  refused("\"format\":1", "\"format\":2", "newer release");
  refused("\"width\":0.0625", "\"width\":16", "a larger network than it holds");
  refused("[16,32]", "[16,2000000000]", "a larger network than it holds");
  refused("[16,32]", "[1000000,0]", "'extras' must be positive");
  refused("[16,32]", "[3000,1]", "a larger network than it holds");
  refused("[16,32]", "[16,32.5]", "'extras' must be a list");
  refused("\"height\":33", "\"height\":99999", "its settings cannot be used");
  refused("\"background\",", "", "the weights do not fit");
  io::save_weights(folder / "bare", detector.network());
  CHECK_THROWS_WITH(models::Detector<>::load(folder / "bare"), ContainsSubstring("no saved detector"));
  CHECK_THROWS_WITH(models::Detector<>::load(folder / "absent"), ContainsSubstring("absent"));
}

TEST_CASE("a detector's file and its checkpoints record the images that it was trained on") {
  const test::ScratchFolder folder;
  models::DetectorSettings settings = narrow_settings();
  auto net = models::mobilenet_ssd(settings);
  io::save_checkpoint(folder / "unrecorded", settings);
  settings.trained_on.add(folder.write("a.jpg", "first"));
  models::save_detector(folder / "model.safetensors", net, settings);
  CHECK(models::Detector<>::load(folder.path()).settings().trained_on.contains(folder / "a.jpg"));

  io::save_checkpoint(folder / "recorded", settings);
  io::load_checkpoint(folder / "recorded", settings);
  settings.trained_on.add(folder.write("b.jpg", "second"));
  CHECK_THROWS_WITH(io::load_checkpoint(folder / "recorded", settings), ContainsSubstring("other images"));
  CHECK_NOTHROW(io::load_checkpoint(folder / "unrecorded", settings));
  CHECK_THROWS_WITH(models::ssd_grids(300, 12), ContainsSubstring("power of two"));
}
