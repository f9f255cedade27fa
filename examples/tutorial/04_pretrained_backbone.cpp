// Published weights as part of a larger model: SSD on timm's ResNet-18.
#include <iostream>
#include <sampan/io.hpp>
#include <sampan/models/detect_all.hpp>
#include <sampan/models/resnet.hpp>
#include <sampan/sampan.hpp>
#include <sampan/vision.hpp>

int main(int argc, char** argv) try {
  using namespace sampan;
  if (argc != 3) throw ValueError("usage: 04_pretrained_backbone RESNET18_WEIGHTS VOC_FOLDER");
  constexpr Index passes = 25;

  models::ResNet18 backbone({.classes = 0, .feature_maps = 3});
  io::load_weights(argv[1], backbone, {.map = io::WeightMap{}.ignore("fc.*")});
  // The first layers see edges and colours, which suit any pictures. Leaving them alone saves their backward pass.
  auto early = std::tie(backbone.conv1, backbone.bn1, backbone.layer1);
  nn::freeze(early);

  const vision::Annotations train = vision::read_voc(argv[2], {.list = "trainval"});
  const vision::Annotations test = vision::read_voc(argv[2], {.list = "test", .classes = train.classes});
  const vision::InputFormat format = vision::imagenet_format(300);
  const vision::DetectionDataset samples(train, format, vision::Augmentation{});
  data::DataLoader loader{
      samples, data::BatchSampler{data::Shuffle{samples.size()}, 8, data::LastBatch::drop}, {.workers = 1}};

  const auto priors = vision::fit_priors(train, models::ssd_grids(300, /*stride=*/8, /*count=*/7));
  models::Ssd<models::ResNet18<>> net(std::move(backbone), {.classes = std::ssize(train.classes), .priors = priors});
  optim::Optimizer opt{net, optim::AdamW{.lr = 1e-3}};
  opt.set_schedule(optim::Warmup{20, optim::Cosine{.steps = passes * loader.size()}});

  while (loader.epoch() < passes) {
    nn::train(net);
    for (auto [images, boxes, labels] : loader) opt.minimize(net.loss(images, boxes, labels));

    nn::eval(net);
    vision::AveragePrecision precision(std::ssize(test.classes));
    auto image = test.images.begin();
    for (const auto& found : models::detect_all(net, test, format)) precision.update(found, (image++)->objects);
    std::cout << "pass " << loader.epoch() << ": mAP " << precision.value().mean << std::endl;
  }
  if (!std::cout.flush()) throw IoError("cannot write to standard output");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
