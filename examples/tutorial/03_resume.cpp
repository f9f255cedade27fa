// A checkpoint holds the model, the optimizer and the loader. Each run of this program trains for one more epoch.
#include <filesystem>
#include <iostream>
#include <sampan/io.hpp>
#include <sampan/sampan.hpp>

int main() try {
  using namespace sampan;

  const auto inputs = Tensor<Shape<dyn, 1>>::randn({256, 1});
  const data::TensorDataset samples{inputs, sin(2 * inputs)};

  nn::Sequential<nn::Linear<1, 32>, nn::Tanh, nn::Linear<32, 1>> net;
  optim::Optimizer opt{net, optim::Adam{.lr = 0.02}};
  data::DataLoader loader{samples, data::BatchSampler{data::Shuffle{samples.size()}, 16}};

  const std::filesystem::path path = "sine.safetensors";
  if (exists(path)) io::load_checkpoint(path, net, opt, loader);
  for (auto [x, y] : loader) opt.minimize(mse_loss(net(x), y));
  io::save_checkpoint(path, net, opt, loader);

  std::cout << "epoch " << loader.epoch() << ", error " << mse_loss(net(inputs), sin(2 * inputs)).item() << '\n';
  if (!std::cout.flush()) throw IoError("cannot write to standard output");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
