// A layer is a struct that lists its parts. Its gradient follows from the operations that it uses.
#include <iostream>
#include <sampan/sampan.hpp>

using namespace sampan;

/// A gated linear unit, with a scale that is learnt.
template <Index In, Index Out>
struct Gated {
  nn::Linear<In, 2 * Out> both;
  Parameter<Shape<Out>> scale{Tensor<Shape<Out>>::ones()};
  SAMPAN_MEMBERS(both, scale)

  auto operator()(const AnyTensor auto& x) const {
    const auto [value, gate] = split<-1, 2>(both(x));
    return scale * value * sigmoid(gate);
  }
};

int main() try {
  const Tensor<Shape<4, 2>> x{{0, 0}, {0, 1}, {1, 0}, {1, 1}};
  const Tensor<Shape<4, 1>> exclusive_or{0, 1, 1, 0};

  nn::Sequential<Gated<2, 8>, nn::Linear<8, 1>> net;
  optim::Optimizer opt{net, optim::Adam{.lr = 0.05}};
  for (int step = 0; step < 300; ++step) opt.minimize(mse_loss(net(x), exclusive_or));

  std::cout << nn::summary(net) << "answers " << (squeeze<1>(net(x)) > 0.5) << '\n';
  if (!std::cout.flush()) throw IoError("cannot write to standard output");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
