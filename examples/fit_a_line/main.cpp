// Learns the price of a flat from its area and its age.
#include <array>
#include <iostream>
#include <sampan/sampan.hpp>
#include <vector>

int main() try {
  using namespace sampan;

  // Area in hundreds of square metres and age in decades; the price in hundreds of thousands.
  const std::vector<std::array<float, 2>> flats{{0.5, 1}, {0.8, 3}, {1.2, 0.5}, {0.6, 4}, {1.5, 2}, {1.0, 1.5}};
  const std::vector<float> prices{2.3, 2.8, 4.5, 2.0, 5.1, 3.7};
  const Tensor<Shape<dyn, 2>> x(flats);
  const Tensor<Shape<dyn, 1>> y(prices);

  nn::Linear<2, 1> line;
  optim::Optimizer opt{line, optim::Adam{.lr = 0.05}};
  for (int step = 0; step < 1000; ++step) opt.minimize(mse_loss(line(x), y));

  std::cout << "weights " << line.weight << "\nbias " << line.bias.item() << '\n';
  std::cout << "90 square metres, 20 years old: " << line(Tensor<Shape<2>>{0.9, 2}).item() << '\n';
  if (!std::cout.flush()) throw IoError("cannot write to standard output");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
