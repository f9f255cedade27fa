// Sampan's side of layers_twin_test.py, porting_test.py and pretrained_test.py.
// Usage: twin_tool TASK WEIGHTS INPUTS OUTPUTS, all safetensors files
#include <cstdint>
#include <iostream>
#include <map>
#include <sampan/io.hpp>
#include <sampan/models/gpt2_weights.hpp>
#include <sampan/models/resnet.hpp>
#include <sampan/sampan.hpp>
#include <string>
#include <vector>

#include "models/tools/porting_table.hpp"
#include "models/tools/twin_files.hpp"

namespace {

using namespace sampan;
using Files = test::TwinFiles;
using Images = Tensor<Shape<dyn, dyn, dyn, 3>>;

struct Mixture {
  nn::Sequential<nn::ConvTranspose2d<3, 6, TransposedWindow{.size = {3, 2}, .stride = 2, .output_padding = 1}>,
                 nn::GroupNorm<2, 6>, nn::Upsample2d<2>, nn::AdaptiveMaxPool2d<5, 4>, nn::AdaptiveAvgPool2d<3, 2>>
      image;
  nn::Conv1d<6, 8, Window1d{.size = 3, .padding = 1}> signal{{.groups = 2}};
  nn::TransformerBlock<8, 2, 12, nn::Relu> encoder{{.norm_first = false}};
  nn::TransformerDecoderBlock<8, 4, 10> decoder{{.causal = true, .bias = false}};
  nn::RmsNorm<8> norm;
  SAMPAN_MEMBERS(image, signal, encoder, decoder, norm)
};

/// Writes the weights after a step of plain SGD, which shows every gradient.
void mixture(const Files& files) {
  Mixture net;
  io::load_weights(files.weights, net);
  const auto mask = files.input<Shape<dyn, 6>, bool>("mask");
  const auto patches = reshape<Shape<dyn, 6, 6>>(net.image(files.input<Images::ShapeType>("images")));
  const auto memory = net.encoder(net.signal(patches), mask);
  const auto y = net.norm(net.decoder(files.input<Shape<dyn, dyn, 8>>("queries"), memory, mask));
  optim::Optimizer{net, optim::Sgd{.lr = 1}}.minimize(mean(sin(y)));
  io::save_weights(files.outputs, net);
}

void train_gpt(const Files& files) {
  const auto size = files.input<Shape<5>, std::int64_t>("sizes").to_vector();
  models::Gpt net({size[0], size[1], size[2], size[3], size[4]});
  io::load_weights(files.weights, net);
  optim::Optimizer opt{net, optim::AdamW{}};
  const auto batches = files.input<Shape<dyn, dyn, dyn>, std::int64_t>("batches");
  std::vector<float> losses;
  for (Index step = 0; step < batches.extent<0>(); ++step) {
    const auto text = select<0>(batches, step);
    const auto loss = cross_entropy(net(slice<1>(text, 0, -1)), slice<1>(text, 1, size[1] + 1));
    opt.minimize(loss);
    losses.push_back(loss.item());
  }
  files.output(Tensor<Shape<dyn>>(losses));
}

/// Also compares some layers, and prints the likeliest continuation of the first text, and one that is drawn from the
/// single likeliest token.
void gpt2(const Files& files) {
  models::Gpt net(models::gpt2_options(6));
  io::load_weights(files.weights, net, {.map = models::gpt2_weight_map()});
  const auto ids = files.input<Shape<dyn, dyn>, std::int64_t>("ids");
  const auto names = io::WeightMap{}.rename("wpe", "positions").rename("h.*.mlp.c_fc", "blocks.*.linear1");
  std::cout << io::compare_layers(files.inputs, net, [&] { files.output(net(ids)); }, {.map = names}).to_string();
  for (const models::SamplingOptions sampling : {models::SamplingOptions{.temperature = 0}, {.top_k = 1}}) {
    for (const auto token : net.generate(select<0>(ids, 0).to_vector(), 3, sampling)) std::cout << token << ' ';
  }
}

/// Also compares its layers with the outputs that the inputs' file holds.
void resnet(const Files& files) {
  models::ResNet18 net;
  io::load_weights(files.weights, net);
  nn::eval(net);
  const NoGrad no_grad;
  const Images images = files.input<Images::ShapeType>("images");
  files.output(net(images));
  std::cout << io::compare_layers(files.inputs, net, [&] { return net(images); }).to_string();
}

/// Writes the weights, and their logits beside them.
void fine_tune(const Files& files) {
  models::ResNet18 net({.classes = 2});
  io::load_weights(files.weights, net, {.partial = true});
  const Images images = files.input<Images::ShapeType>("images");
  optim::Optimizer opt{net, optim::AdamW{.lr = 1e-4}};
  for (int step = 0; step < 3; ++step) opt.minimize(cross_entropy(net(images), arange(2)));
  nn::eval(net);
  io::save_weights(files.outputs + ".weights", net);
  files.output(net(images));
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, void (*)(const Files&)> tasks{
      {"mixture", mixture}, {"train_gpt", train_gpt}, {"gpt2", gpt2},
      {"resnet", resnet},   {"fine_tune", fine_tune}, {"porting", test::run_porting_table}};
  if (argc != 5 || !tasks.contains(argv[1])) throw ValueError("usage: twin_tool TASK WEIGHTS INPUTS OUTPUTS");
  tasks.at(argv[1])({argv[2], argv[3], argv[4]});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
