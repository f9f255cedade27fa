#include <sampan/nn/norm.hpp>
#include <sampan/nn/recompute.hpp>
#include <sampan/ops/reduce.hpp>
#include <sampan/optim/dpsgd.hpp>
#include <sampan/optim/optimizer.hpp>
#include <sampan/optim/sgd.hpp>
#include <sampan/optim/step_control.hpp>
#include <vector>

using namespace sampan;

struct Net {
  std::vector<nn::Recompute<nn::BatchNorm<2>>> body;
  nn::LayerNorm<2> head;
  SAMPAN_MEMBERS(body, head)
};

void use(Net& net, const data::Batch<Tensor<Shape<dyn, 2>>>& batch) {
  const auto loss_of = [&](const auto& /*model*/, const auto& /*batch*/) { return sum(net.head.bias); };
  optim::Optimizer opt{net.head, optim::Dpsgd{}, optim::Sgd{}};
#if CASE == 0
  opt.minimize(net.head, batch, loss_of);
#elif CASE == 1
  // error: Dpsgd cannot train a module with batch norm
  const optim::Optimizer whole{net, optim::Dpsgd{}, optim::Sgd{}};
#elif CASE == 2
  // error: Dpsgd cannot train a module with batch norm
  opt.minimize(net, batch, loss_of);
#elif CASE == 3
  // error: Dpsgd needs a data::Batch
  opt.minimize(net.head, batch.get<0>(), loss_of);
#elif CASE == 4
  // error: Dpsgd must run the forward pass itself
  opt.minimize(loss_of(net, batch));
#elif CASE == 5
  // error: cannot have a LossScaler
  const optim::Optimizer scaled{net.head, optim::Dpsgd{}, optim::LossScaler{}, optim::Sgd{}};
#endif
}
