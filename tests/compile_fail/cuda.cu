#include <sampan/engine/cuda/map.cuh>
#include <sampan/engine/cuda/update.cuh>
#include <sampan/ops/arithmetic.hpp>
#include <sampan/ops/convert.hpp>
#include <sampan/optim/optimizer.hpp>

using namespace sampan;

// Without their guard, the first two cases would compile to a kernel that does nothing.
struct Rule {
  static constexpr optim::Stage stage = optim::Stage::rule;
  static constexpr std::string_view name = "rule";

  double lr = 1e-3;

#if CASE == 1
  // error: calling a __host__ function.*Rule::prepare
  double prepare(const optim::Step& step) const { return step.lr; }
#else
  SAMPAN_HD double prepare(const optim::Step& step) const { return step.lr; }
#endif

  template <class L>
#if CASE == 2
  // error: calling a __host__ function.*Rule::update
#else
  SAMPAN_HD
#endif
  void update(double rate, L& value, L& gradient) const {
    value -= rate * gradient;
  }
};

void use(Parameter<Shape<4>, float, Cuda>& there, [[maybe_unused]] const Tensor<Shape<4>>& here) {
  optim::Optimizer{there, Rule{}}.step();
#if CASE == 3
  // error: different devices
  static_cast<void>(here + there);
#endif
}
