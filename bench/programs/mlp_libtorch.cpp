// The twin of mlp.cpp.
#include <torch/torch.h>

#include <cstdio>

int main() {
  namespace nn = torch::nn;
  nn::Sequential net(nn::Linear(784, 256), nn::ReLU(), nn::Linear(256, 128), nn::ReLU(), nn::Linear(128, 10));
  torch::optim::Adam opt(net->parameters());
  const torch::Tensor x = torch::randn({64, 784});
  const torch::Tensor labels = torch::ones({64}, torch::kLong);
  for (int step = 0; step < 3; ++step) {
    opt.zero_grad();
    const torch::Tensor loss = torch::cross_entropy_loss(net->forward(x), labels);
    loss.backward();
    opt.step();
    std::printf("%f\n", loss.item<float>());
  }
}
