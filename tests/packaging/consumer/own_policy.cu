// A user's own functor and policy. It shares a program with cuda_user.cpp.
#include <sampan/cuda.cuh>
#include <string_view>
#include <vector>

namespace {

using namespace sampan;

struct Cube {
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return x * x * x;
  }
  template <class L>
  SAMPAN_HD L backward(const L& x, const L& dy) const {
    return 3 * x * x * dy;
  }
};

struct AddOne {
  static constexpr optim::Stage stage = optim::Stage::transform;
  static constexpr std::string_view name = "add_one";

  template <class L>
  SAMPAN_HD void update(const optim::Step& /*step*/, L& /*value*/, L& gradient) const {
    gradient += 1;
  }
};

}  // namespace

bool own_policy_works() {
  Parameter<Shape<2>, float, Cuda> x(Tensor<Shape<2>, float, Cuda>{1, -2});
  optim::Optimizer opt{x, AddOne{}, optim::Sgd{.lr = 0.5}};
  opt.minimize(sum(elementwise(Cube{}, x)));
  return x.to_vector() == std::vector<float>{1 - (3 + 1) * 0.5F, -2 - (12 + 1) * 0.5F};
}
