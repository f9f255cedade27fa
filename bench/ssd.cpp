// sampan_ssd_bench: times MobileNet-SSD's real training loop, and its inference on one image.
#include <chrono>
#include <iostream>
#include <nlohmann/json.hpp>
#include <sampan/models/detector.hpp>
#include <sampan/sampan.hpp>
#include <sampan/vision/detection_dataset.hpp>
#include <sampan/vision/generated_scenes.hpp>
#include <sampan/vision/voc.hpp>

#include "measure.hpp"

namespace {

using namespace sampan;
using Json = nlohmann::ordered_json;

constexpr const char* usage = R"(Usage: sampan_ssd_bench WORKLOAD [--threads=N] [--seconds=S] [--folder=FOLDER]
Times MobileNet-SSD at 300x300 and 21 classes, and ends with one line of JSON.

  scenes  times nothing: writes generated 640x480 scenes into the folder
  loop    training steps of 16 images from the folder, in Pascal VOC's format: decoding, augmentation and the real loss
  infer   the network on one image; it writes its weights, its input and its output into the folder, for a peer
  detect  Detector::detect on a 640x480 JPEG in memory

  --threads=N  the default is every core that the process may use
  --seconds=S  how long to time it, after a warm-up of a quarter of that (1)
)";

constexpr Index classes = 21;

template <class Step>
void time_calls(const bench::Arguments& arguments, const Step& step) {
  Json report{{"workload", arguments.workload()}, {"threads", num_threads()}};
  bench::record(report,
                bench::measure(1, arguments.positive("--seconds", 1.0), step, [](double value) { return value; }));
  std::cout << report << '\n';
}

void time_loop(const bench::Arguments& arguments, const std::filesystem::path& folder) {
  const vision::DetectionDataset samples(vision::read_voc(folder), {}, vision::Augmentation{});
  data::DataLoader loader{
      samples, data::BatchSampler{data::Shuffle{samples.size()}, 16, data::LastBatch::drop}, {.workers = 1}};
  auto net = models::mobilenet_ssd(classes);
  optim::Optimizer opt{net, optim::RmsProp{}, optim::L2Decay{5e-5}};
  // Whole epochs, so that every image is decoded on the clock, and the wait for each first batch counts.
  using Clock = std::chrono::steady_clock;
  const auto run_epoch = [&] {
    for (const auto& [images, boxes, labels] : loader) opt.minimize(net.loss(images, boxes, labels));
  };
  run_epoch();
  const auto start = Clock::now();
  std::chrono::duration<double> elapsed{};
  Index steps = 0;
  for (; elapsed.count() < arguments.positive("--seconds", 1.0); elapsed = Clock::now() - start) {
    run_epoch();
    steps += loader.size();
  }
  std::cout << Json{{"workload", "loop"}, {"ms_per_step", elapsed.count() * 1e3 / static_cast<double>(steps)}} << '\n';
}

/// With statistics of its own, or the activations would fade to subnormals.
models::MobileNetSsd<> settled_network() {
  auto net = models::mobilenet_ssd(classes);
  const NoGrad no_grad;
  for (int batch = 0; batch < 4; ++batch) net(Tensor<Shape<4, 300, 300, 3>>::randn());
  nn::prepare_for_inference(net);
  return net;
}

void time_infer(const bench::Arguments& arguments, const std::filesystem::path& folder) {
  const auto net = settled_network();
  const auto image = Tensor<Shape<1, 300, 300, 3>>::randn();
  const NoGrad no_grad;
  io::save_weights(folder / "weights.safetensors", net);
  io::SafetensorsWriter writer;
  writer.add("image", image);
  writer.add("scores", net(image).scores);
  writer.save(folder / "image.safetensors");
  time_calls(arguments, [&](std::size_t /*batch*/) { return net(image).scores.at(0, 0, 0); });
}

void time_detect(const bench::Arguments& arguments) {
  const models::Detector<> detector(settled_network(), {.classes = std::vector<std::string>(classes, "class")});
  const std::vector<std::byte> jpeg = vision::encode_jpeg(vision::generate_scene(0, 0, {640, 480}).image);
  time_calls(arguments, [&](std::size_t /*batch*/) { return static_cast<double>(detector.detect(jpeg).size()); });
}

void run(const bench::Arguments& arguments) {
  set_num_threads(arguments.positive("--threads", num_threads()));
  const std::string& name = arguments.workload();
  if (name == "detect") return time_detect(arguments);
  const std::filesystem::path folder = arguments.text("--folder");
  if (folder.empty()) throw bench::UsageError("it needs --folder");
  if (name == "scenes") return vision::write_scenes(folder, 96, {640, 480});
  if (name == "loop") return time_loop(arguments, folder);
  if (name == "infer") return time_infer(arguments, folder);
  throw bench::UsageError("there is no workload named '" + name + "'");
}

}  // namespace

int main(int argc, char** argv) {
  return bench::run_program(argc, argv, usage, {"--threads", "--seconds", "--folder"}, run);
}
