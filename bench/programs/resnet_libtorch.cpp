// The twin of resnet.cpp.
#include <torch/torch.h>

#include <cstdio>

namespace {

namespace nn = torch::nn;

nn::Sequential conv_norm(int in, int out, int size, int stride) {
  return nn::Sequential(nn::Conv2d(nn::Conv2dOptions(in, out, size).stride(stride).padding(size / 2).bias(false)),
                        nn::BatchNorm2d(out));
}

struct Block : nn::Module {
  Block(int in, int out)
      : first(register_module("first", conv_norm(in, out, 3, out / in))),
        second(register_module("second", conv_norm(out, out, 3, 1))) {
    if (in != out) shortcut = register_module("shortcut", conv_norm(in, out, 1, 2));
  }

  torch::Tensor forward(const torch::Tensor& x) {
    return (second->forward(first->forward(x).relu()) + (shortcut ? shortcut->forward(x) : x)).relu();
  }

  nn::Sequential first;
  nn::Sequential second;
  nn::Sequential shortcut{nullptr};
};

}  // namespace

int main() {
  nn::Sequential net = conv_norm(3, 64, 7, 2);
  net->push_back(nn::ReLU());
  net->push_back(nn::MaxPool2d(nn::MaxPool2dOptions(3).stride(2).padding(1)));
  int in = 64;
  for (const int out : {64, 64, 128, 128, 256, 256, 512, 512}) net->push_back(Block(std::exchange(in, out), out));
  net->push_back(nn::AdaptiveAvgPool2d(1));
  net->push_back(nn::Flatten());
  net->push_back(nn::Linear(512, 1000));
  torch::optim::Adam opt(net->parameters());
  const torch::Tensor x = torch::randn({2, 3, 64, 64});
  const torch::Tensor labels = torch::ones({2}, torch::kLong);
  for (int step = 0; step < 3; ++step) {
    opt.zero_grad();
    const torch::Tensor loss = torch::cross_entropy_loss(net->forward(x), labels);
    loss.backward();
    opt.step();
    std::printf("%f\n", loss.item<float>());
  }
}
