#include <sampan/cuda.hpp>

#include "support/own_formulas.hpp"

using namespace sampan;

void use(Parameter<Shape<4>, float, Cuda>& there) {
#if CASE == 1
  // error: a functor of your own.*sampan/cuda.cuh
  elementwise(test::Cubed{}, there);
#elif CASE == 2
  // error: a policy of your own.*sampan/cuda.cuh
  optim::Optimizer{there, test::Lion{}}.step();
#else
  optim::Optimizer{there, optim::Adam{}}.minimize(sum(tanh(there)));
#endif
}
