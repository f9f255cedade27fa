#include <filesystem>
#include <sampan/io/checkpoint.hpp>
#include <sampan/io/checkpoint/folder.hpp>
#include <sampan/models/pretrained_ssd.hpp>
#include <sampan/nn/modes.hpp>
#include <sampan/ops/reduce.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/test_data.hpp"

namespace {

using namespace sampan;

const std::filesystem::path pretrained_cases = sampan::test::stored_file("models/cases");

struct FineTuned {
  explicit FineTuned(const std::filesystem::path& path, std::vector<std::string> classes = {"background", "a", "b"})
      : pretrained(path),
        settings(with_classes(pretrained.settings(), std::move(classes))),
        net(models::mobilenet_ssd(settings)),
        fresh(net),
        notes(pretrained.load_into(net, settings)) {
    nn::eval(net);
  }

  static models::DetectorSettings with_classes(models::DetectorSettings settings, std::vector<std::string> classes) {
    settings.classes = std::move(classes);
    return settings;
  }

  /// Of the picture that the stored run saw.
  Tensor<Shape<dyn, dyn, dyn, 3>> input(const io::SafetensorsReader& run) const {
    const auto pixels = cast<std::uint8_t>(run.read<Shape<1, 33, 47, 3>>("pixels")).to_vector();
    vision::InputFormat format = settings.input;
    format.height = 33;
    format.width = 47;
    return unsqueeze<0>(vision::to_input({pixels.data(), 47, 33}, format));
  }

  models::PretrainedSsd pretrained;
  models::DetectorSettings settings;
  models::MobileNetSsd<> net;
  models::MobileNetSsd<> fresh;
  std::vector<std::string> notes;
};

template <AnyTensor X>
float pretrained_gap(const X& ours, const io::SafetensorsReader& run, const std::string& name) {
  return max(abs(ours - run.read<typename X::ShapeType>(name))).item();
}

bool same_weight(const auto& a, const auto& b) { return a.weight.to_vector() == b.weight.to_vector(); }

}  // namespace

TEST_CASE("Paddle's folder of variables gives Paddle's outputs") {
  const io::SafetensorsReader run(pretrained_cases / "paddle-ssd-run.safetensors");
  FineTuned model(pretrained_cases / "paddle-ssd");
  CHECK(model.notes.empty());
  const auto output = model.net(model.input(run));
  CHECK(pretrained_gap(output.locations, run, "locations") < 1e-4F);
  CHECK(pretrained_gap(output.scores, run, "scores") < 1e-4F);
  model.settings.input.order = vision::ChannelOrder::rgb;
  CHECK(pretrained_gap(model.net(model.input(run)).scores, run, "scores") > 1e-2F);
}

TEST_CASE("timm's MobileNet gives timm's outputs, with its activation, channel order and scaling") {
  const io::SafetensorsReader run(pretrained_cases / "timm-mobilenet-run.safetensors");
  const FineTuned model(pretrained_cases / "timm-mobilenet.safetensors");
  CHECK(pretrained_gap(model.net.backbone.feature_maps(model.input(run)).back(), run, "features") < 1e-3F);
  CHECK(model.notes ==
        std::vector<std::string>{"the weights are taken for timm's, with ReLU6 and red first",
                                 "the extra layers and the heads are left fresh, since the file is a backbone"});

  const auto logits_gap = [&](models::Rectifier rectifier) {
    models::MobileNetV1<> classifier({.width = 0.25, .rectifier = rectifier, .classes = 3});
    io::load_weights(pretrained_cases / "timm-mobilenet.safetensors", classifier);
    nn::eval(classifier);
    return pretrained_gap(classifier(model.input(run)), run, "logits");
  };
  CHECK(logits_gap(models::Rectifier::relu6) < 1e-3F);
  CHECK(logits_gap(models::Rectifier::relu) > 1e-1F);
}

TEST_CASE("a MobileNet whose activation is not stated refuses weights that may be for ReLU6") {
  models::MobileNetV1<> unstated({.width = 0.25, .classes = 3});
  CHECK_THROWS_WITH(io::load_weights(pretrained_cases / "timm-mobilenet.safetensors", unstated),
                    ContainsSubstring(".rectifier = models::Rectifier::relu6"));

  const test::ScratchFolder folder;
  io::save_weights(folder / "relu", unstated);
  CHECK_NOTHROW(io::load_weights(folder / "relu", unstated));
  CHECK(models::PretrainedSsd(folder / "relu").settings().mobilenet->rectifier == models::Rectifier::relu);
  const models::MobileNetV1<> capped({.width = 0.25, .rectifier = models::Rectifier::relu6, .classes = 3});
  io::save_weights(folder / "relu6", capped);
  CHECK_THROWS_WITH(io::load_weights(folder / "relu6", unstated), ContainsSubstring("is relu6"));

  io::save_checkpoint(folder / "run", unstated);
  CHECK_NOTHROW(io::load_checkpoint(folder / "run", unstated));
  CHECK_NOTHROW(io::load_weights(folder / "run", unstated));
  io::save_checkpoint(folder / "run", capped);
  CHECK_THROWS_WITH(io::load_checkpoint(folder / "run", unstated), ContainsSubstring("is relu6"));
  CHECK_THROWS_WITH(io::load_weights(folder / "run", unstated), ContainsSubstring("is relu6"));
  CHECK(models::PretrainedSsd(folder / "run").settings().mobilenet->rectifier == models::Rectifier::relu6);
}

TEST_CASE("heads for other classes or other priors are left fresh, and the rest is loaded") {
  const FineTuned source(pretrained_cases / "paddle-ssd");
  const test::ScratchFolder folder;
  models::save_detector(folder / "model" / "model.safetensors", source.net, source.settings);
  io::CheckpointFolder(folder / "run").save(7, source.net, source.settings);
  io::save_checkpoint(folder / "without settings", source.net);

  for (const auto& path :
       {pretrained_cases / "paddle-ssd", folder / "model", folder / "run", folder / "without settings"}) {
    INFO(path);
    const FineTuned model(path, {"background", "a"});
    REQUIRE(model.notes.size() == 1);
    CHECK_THAT(model.notes[0], ContainsSubstring("left fresh, since the file's are for 3 classes and these for 2"));
    CHECK(same_weight(model.net.heads[5].score, model.fresh.heads[5].score));
    CHECK(same_weight(model.net.heads[5].location, source.net.heads[5].location));
    CHECK(same_weight(model.net.extras[3].bn2, source.net.extras[3].bn2));
    CHECK(same_weight(model.net.backbone.conv_stem, source.net.backbone.conv_stem));
  }
  CHECK_THAT(FineTuned(folder / "model", {"background", "b", "a"}).notes.at(0), ContainsSubstring("other names"));

  FineTuned model(folder / "model");
  model.settings.priors[2][0].width = 0.4;
  auto net = models::mobilenet_ssd(model.settings);
  CHECK_THAT(model.pretrained.load_into(net, model.settings).at(0), ContainsSubstring("other priors"));
  CHECK(!same_weight(net.heads[0].location, source.net.heads[0].location));
}

TEST_CASE("weights that do not list their settings take the caller's") {
  const test::ScratchFolder folder;
  const models::MobileNetV1<> classifier({.width = 1.0 / 16, .classes = 5});
  io::save_checkpoint(folder / "checkpoint", classifier);
  io::save_weights(folder / "weights", classifier);
  FineTuned model(folder / "checkpoint");
  CHECK(model.settings.mobilenet == models::MobileNetOptions{.width = 1.0 / 16});
  CHECK(models::PretrainedSsd(folder / "weights").load_into(model.fresh, model.settings).size() == 1);
  CHECK(same_weight(model.fresh.backbone.conv_stem, classifier.conv_stem));

  model.settings.priors[0].pop_back();
  const auto source = models::mobilenet_ssd(model.settings);
  io::save_checkpoint(folder / "own priors", source);
  auto net = models::mobilenet_ssd(model.settings);
  CHECK(models::PretrainedSsd(folder / "own priors").load_into(net, model.settings).empty());
  CHECK(same_weight(net.heads[0].score, source.heads[0].score));
  CHECK_THAT(FineTuned(folder / "own priors").notes.at(0), ContainsSubstring("other priors"));
}

TEST_CASE("pretrained weights that are missing, damaged or of another network are refused") {
  const test::ScratchFolder folder;
  CHECK_THROWS_WITH(FineTuned(folder / "absent"), ContainsSubstring("absent"));
  CHECK_THROWS_WITH(FineTuned(folder.path()), ContainsSubstring("none of Paddle's variables"));
  CHECK_THROWS_WITH(FineTuned(pretrained_cases / "matcher-v1.safetensors"),
                    ContainsSubstring("not the weights of a MobileNet-v1"));

  FineTuned wide(pretrained_cases / "paddle-ssd");
  wide.settings.mobilenet->width = 0.125;
  auto net = models::mobilenet_ssd(wide.settings);
  const auto before = net;
  CHECK_THROWS_WITH(wide.pretrained.load_into(net, wide.settings),
                    ContainsSubstring("'backbone.conv_stem.weight' is float [2, 3, 3, 3]"));
  CHECK(same_weight(net.extras[3].conv2, before.extras[3].conv2));

  std::filesystem::copy(pretrained_cases / "paddle-ssd", folder.path());
  for (int head = 22; head < 34; ++head) {
    for (const char* part : {".w_0", ".b_0"})
      std::filesystem::remove(folder / ("conv2d_" + std::to_string(head) + part));
  }
  CHECK(FineTuned(folder.path()).notes ==
        std::vector<std::string>{"the heads are left fresh, since the file has none"});

  const std::string whole = test::read_file(folder / "conv2d_0.w_0");
  const auto refused = [&](const std::string& content) {
    CHECK_THROWS_WITH(detail::PaddleVariable::read(folder.write("conv2d_0.w_0", content)),
                      ContainsSubstring("conv2d_0.w_0: "));
  };
  for (std::size_t length = 0; length < 40; ++length) refused(whole.substr(0, length));
  refused(whole + '\0');
  for (std::size_t at = 0; at < 30; ++at) {
    for (const int flip : {0x01, 0x80})
      refused(whole.substr(0, at) + static_cast<char>(whole[at] ^ flip) + whole.substr(at + 1));
  }
  std::filesystem::remove(folder / "conv2d_0.w_0");
  std::filesystem::remove(folder / "batch_norm_3.w_2");
  CHECK_THROWS_WITH(FineTuned(folder.path()), ContainsSubstring("missing: conv2d_0.w_0, batch_norm_3.w_2"));
}
