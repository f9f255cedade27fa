#include <sampan/nn/dropout.hpp>
#include <sampan/nn/linear.hpp>
#include <sampan/nn/modes.hpp>
#include <sampan/nn/module_list.hpp>
#include <sampan/optim/adam.hpp>
#include <sampan/optim/averagers.hpp>
#include <sampan/optim/optimizer.hpp>
#include <sampan/optim/sgd.hpp>

using namespace sampan;

struct Unlisted {
  nn::Linear<2, 2> layer;
};

template <class Part>
struct Holder {
  Part part;
  SAMPAN_MEMBERS(part)
};

template <class Part>
struct Forgets {
  int width;
  nn::Linear<2, 2> listed;
  Part forgotten;
  SAMPAN_MEMBERS(listed)
};

void use([[maybe_unused]] Holder<nn::Linear<2, 2>>& net, [[maybe_unused]] Holder<Unlisted>& unlisted,
         [[maybe_unused]] Holder<Tensor<Shape<2>>>& plain) {
#if CASE == 0
  const optim::Optimizer opt{net, optim::Sgd{}};
  Forgets<std::vector<double>> settings{};
  nn::eval(settings);
#elif CASE == 1
  // error: exactly one update rule
  const optim::Optimizer opt{net, optim::Sgd{}, optim::Adam{}};
#elif CASE == 2
  // error: does not list its parts with SAMPAN_MEMBERS
  const optim::Optimizer opt{unlisted, optim::Sgd{}};
#elif CASE == 3
  // error: make it a Parameter
  const optim::Optimizer opt{plain, optim::Sgd{}};
#elif CASE == 4
  // error: cannot have a policy twice
  const optim::Optimizer opt{net, optim::Sgd{}, optim::Ema{}, optim::Ema{}};
#elif CASE == 5
  // error: needs an averager of this optimizer
  const auto scope = optim::Optimizer{net, optim::Sgd{}}.averaged();
#elif CASE == 6
  // error: would all start with the same values
  const nn::ModuleList<nn::Linear<2, 2>> list(3, net.part);
#elif CASE == 7
  // error: SAMPAN_MEMBERS leaves out a member
  // error: SAMPAN_LEFT_OUT
  Forgets<nn::Dropout> model{};
  nn::eval(model);
#endif
}
