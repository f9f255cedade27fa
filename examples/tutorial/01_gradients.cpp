// Tensors know their shapes, and remember how they were computed.
#include <iostream>
#include <sampan/sampan.hpp>

int main() try {
  using namespace sampan;

  const Tensor<Shape<dyn, 2>> points{{1, 2}, {3, 4}, {5, 9}};
  auto centre = Tensor<Shape<2>>::zeros().set_requires_grad();  // with Shape<3>, the subtraction would not compile

  // Gradient descent by hand, to the place with the least mean square distance from the points.
  for (int step = 0; step < 50; ++step) {
    mean(square(points - centre)).backward();
    centre.assign(centre - 0.5 * centre.grad());
    centre.clear_grad();
  }
  std::cout << "centre " << centre << '\n';
  if (!std::cout.flush()) throw IoError("cannot write to standard output");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
