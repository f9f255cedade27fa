// Sampan's side of pytorch_weights_test.py.
// Usage: weights_tool INPUTS WEIGHTS_OUT LOGITS_OUT [WEIGHTS_IN]
// Loads WEIGHTS_IN, or else trains a few steps on INPUTS. Then saves its weights, and its logits for INPUTS.
#include <cstdint>
#include <iostream>
#include <sampan/io.hpp>
#include <sampan/sampan.hpp>

namespace {

using namespace sampan;

// No two axes of a weight are equally long, so a wrong layout cannot pass.
struct Net {
  nn::Sequential<nn::Conv2d<3, 8, Window{.size = {2, 5}, .padding = 1}>, nn::BatchNorm<8>, nn::Relu,
                 nn::Conv2d<8, 6, Window{.size = {3, 2}, .stride = 2}>, nn::BatchNorm<6>, nn::Flatten,
                 nn::Linear<96, 7>>
      image;
  nn::Embedding<11, 7> embedding;
  nn::LayerNorm<7> norm;
  nn::Linear<7, 11> head;
  SAMPAN_MEMBERS(image, embedding, norm, head)

  Net() {
    auto& grouped = image.layer<3>();
    grouped = std::remove_reference_t<decltype(grouped)>({.groups = 2, .bias = false});
    head.weight.tie_to(embedding.weight);
  }

  auto operator()(const auto& images, const auto& ids) const { return head(norm(image(images) + embedding(ids))); }
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4 && argc != 5) throw ValueError("usage: weights_tool INPUTS WEIGHTS_OUT LOGITS_OUT [WEIGHTS_IN]");
  const io::SafetensorsReader inputs(argv[1]);
  const auto images = inputs.read<Shape<dyn, 8, 10, 3>>("images");
  const auto ids = inputs.read<Shape<dyn>, std::int64_t>("ids");

  Net net;
  if (argc == 5) {
    io::load_weights(argv[4], net);
  } else {
    const auto labels = inputs.read<Shape<dyn>, std::int64_t>("labels");
    optim::Optimizer opt{net, optim::Adam{.lr = 0.02}};
    for (int step = 0; step < 10; ++step) opt.minimize(cross_entropy(net(images, ids), labels));
  }
  io::save_weights(argv[2], net);

  nn::eval(net);
  io::SafetensorsWriter outputs;
  outputs.add("logits", net(images, ids));
  outputs.save(argv[3]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
