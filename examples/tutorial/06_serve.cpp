// Loads the model of 05_train.cpp, and names the fruit for each line of weight, width and height that it reads.
#include <iostream>
#include <sstream>
#include <string>

#include "fruit.hpp"

int main() try {
  Classifier net;
  io::load_weights("fruit.safetensors", net);
  nn::eval(net);
  const NoGrad no_grad;

  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words(line);
    float weight = 0, width = 0, height = 0;
    if (!(words >> weight >> width >> height)) throw ValueError("expected a weight, a width and a height: " + line);
    const auto chances = softmax(net(Tensor<Shape<3>>{weight, width, height}));
    std::cout << net.categories["kind"].at(argmax<0>(chances).item()) << ' ' << max(chances).item() << std::endl;
  }
  if (!std::cout) throw IoError("cannot write to standard output");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
