// What an optimizer does when something else happens between two of its steps.
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <sampan/tensor/state_origin.hpp>
#include <tuple>

#include "support/catch.hpp"
#include "support/saved_state.hpp"
#include "support/tensors.hpp"

namespace sampan::test::between_steps {
namespace {

using Weights = Parameter<Shape<dyn>, float, Device>;

struct Heads {
  Weights busy{Vector{0}};
  Weights rare{Vector{8}};
  SAMPAN_MEMBERS(busy, rare)
};

template <class Averager>
float average_of(auto& opt, const Weights& weights) {
  const auto scope = opt.template averaged<Averager>();
  return weights.item();
}

}  // namespace

TEST_CASE("averages follow a parameter in the steps in which it is idle or frozen") {
  const bool freezes = GENERATE(false, true);
  Heads heads;
  optim::Optimizer opt{heads, optim::Sgd{.lr = 1}, optim::Ema{.decay = 0.5},
                       optim::ModelAverage{.rate = 1, .min_window = 3, .max_window = 3}};
  // After these five steps it is 8, 8, 7, 7 and 7.
  for (int step = 0; step < 5; ++step) {
    heads.rare.set_frozen(freezes && step != 2);
    opt.minimize(step == 2 ? sum(heads.busy + heads.rare) : sum(heads.busy));
    if (step == 2) copy_state(opt, opt);
  }
  CHECK(heads.rare.item() == 7);
  CHECK(average_of<optim::Ema>(opt, heads.rare) == Approx((8 * (1 + 2) + 7 * (4 + 8 + 16)) / 31.0));
  CHECK(average_of<optim::ModelAverage>(opt, heads.rare) == Approx((8 + 8 + 7 + 7 + 7) / 5.0));
}

}  // namespace sampan::test::between_steps
