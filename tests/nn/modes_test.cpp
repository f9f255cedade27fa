// Modes, frozen layers, ties, and the parts that a module must list.
#include <any>
#include <cmath>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "support/catch.hpp"
#include "support/tensors.hpp"

namespace sampan::test {
namespace {

using UnitNorm = nn::BatchNorm<1, Device>;
using UnitLinear = nn::Linear<1, 1, Device>;

/// Not a plain struct, so the compiler cannot count its fields.
template <class Part>
class Forgetful {
 public:
  UnitLinear listed;
  SAMPAN_MEMBERS(listed)
  Part& part() { return part_; }

 private:
  Part part_;
};

struct ListedBase {
  UnitLinear first;
  UnitLinear second;
  SAMPAN_MEMBERS(first, second)
};

struct WithoutOwnList : ListedBase {
  UnitLinear third;
};

struct Student {
  UnitLinear own[2];
  UnitLinear teacher;
  int width = 3;
  std::string name;
  std::any note;
  std::optional<double> limit;
  std::function<void()> hook;
  std::vector<Vector> cache;
  nn::LeakyRelu activation;
  std::unique_ptr<struct Unknown, void (*)(Unknown*)> hidden{nullptr, nullptr};
  std::vector<Student> assistants;
  SAMPAN_MEMBERS(own, assistants)
  SAMPAN_LEFT_OUT(teacher)
};

}  // namespace

TEST_CASE("under NoGrad, a layer whose mode was never set refuses to run") {
  UnitNorm norm;
  const nn::Sequential<nn::Conv2d<1, 1, 1, Device>, UnitNorm> fused;
  const nn::Dropout drops;
  const Matrix x{{1}, {3}};
  const NoGrad no_grad;
  CHECK_THROWS_WITH(norm(x), ContainsSubstring("nn::eval(net)") && ContainsSubstring("nn::train(net)"));
  CHECK_THROWS_WITH(fused(reshape<Shape<2, 1, 1, 1>>(x)), ContainsSubstring("BatchNorm"));
  CHECK_THROWS_WITH(drops(x), ContainsSubstring("Dropout"));
  CHECK(nn::Dropout(0)(x).to_vector() == Floats{1, 3});
  CHECK(norm.num_batches_tracked.item() == 0);

  nn::eval(norm);
  CHECK(largest_difference(norm(x), x) < 1e-4);
  nn::train(norm);
  CHECK(largest_difference(norm(x), Matrix{{-1}, {1}}) < 1e-4);
  CHECK(norm.running_mean.item() == Approx(0.2));
}

TEST_CASE("the dropout of attention and recurrent layers needs a mode too") {
  const nn::MultiheadAttention<2, 1, Device> attends({.dropout = 0.5});
  nn::Gru<2, 2, Device> recurs({.layers = 2, .dropout = 0.5});
  const auto x = Tensor<Shape<1, 2, 2>, float, Device>::ones();
  const NoGrad no_grad;
  CHECK_THROWS_WITH(attends(x), ContainsSubstring("nn::eval(net)"));
  CHECK_THROWS_WITH(recurs(x), ContainsSubstring("nn::eval(net)"));
  nn::eval(recurs);
  CHECK_NOTHROW(recurs(x));
}

TEST_CASE("a frozen batch norm keeps its statistics, and uses them") {
  const Matrix x{{1}, {3}};
  UnitNorm norm;
  norm.running_mean.fill(1);
  norm.running_var.fill(4);
  nn::freeze(norm);
  nn::train(norm);
  CHECK(largest_difference(norm(x), Matrix{{0}, {1}}) < 1e-4);
  CHECK(norm.running_mean.item() == 1);
  nn::unfreeze(norm);
  norm(x);
  CHECK(norm.running_mean.item() == Approx(1.1));

  UnitNorm without_affine({.learns_when_frozen = true});
  nn::freeze(without_affine);
  CHECK(largest_difference(without_affine(x), Matrix{{-1}, {1}}) < 1e-4);
}

TEST_CASE("a gradient check leaves batch norm's statistics as they were") {
  nn::BatchNorm<1, Device, double> norm;
  const Tensor<Shape<3, 1>, double, Device> x{1, 2, 6};
  CHECK(check_gradients([&] { return norm(x); }, norm).passed);
  CHECK(norm.running_mean.item() == 0);
  CHECK_THROWS_AS(check_gradients(
                      {.step = 0}, [&] { return norm(x); }, norm),
                  ValueError);
}

TEST_CASE("a class that leaves a part out of its members is refused") {
  const auto names_the_list = ContainsSubstring("SAMPAN_MEMBERS(listed) of the model leaves out");
  CHECK_THROWS_WITH(nn::count_parameters(Forgetful<UnitLinear>{}), names_the_list);
  CHECK_THROWS_WITH(nn::count_parameters(Forgetful<nn::Standardizer<1, Device>>{}), names_the_list);
  CHECK_THROWS_WITH(nn::count_parameters(Forgetful<nn::Dropout>{}), names_the_list);
  CHECK_THROWS_WITH(nn::count_parameters(Forgetful<nn::ModuleList<UnitLinear>>{}), names_the_list);
  CHECK_THROWS_WITH(nn::count_parameters(WithoutOwnList{}), ContainsSubstring("SAMPAN_MEMBERS(first, second)"));
  CHECK(nn::count_parameters(Forgetful<Vector>{}).total() == 2);
}

TEST_CASE("a part that is left out is also found if it is made late") {
  Forgetful<std::optional<nn::Standardizer<1, Device>>> net;
  CHECK_NOTHROW(nn::train(net));
  net.part().emplace();
  CHECK_THROWS_WITH(nn::eval(net), ContainsSubstring("leaves out"));
}

TEST_CASE("plain fields need no listing, and a part can be left out on purpose") {
  const Student student;
  CHECK(nn::count_parameters(student).total() == 4);
}

TEST_CASE("a copy that would lose a tie is refused") {
  ListedBase net;
  net.second.weight.tie_to(net.first.weight);
  CHECK_THROWS_WITH(ListedBase(net), ContainsSubstring("clone(net)"));

  const ListedBase twin = clone(net);
  CHECK(twin.first.weight.data() == twin.second.weight.data());
  CHECK_THROWS_AS(ListedBase(twin), ValueError);
  ListedBase moved = std::move(net);
  moved = twin;
  CHECK(moved.first.weight.data() == moved.second.weight.data());
  moved.second = UnitLinear();
  CHECK_NOTHROW(ListedBase(moved));
}

TEST_CASE("a norm's epsilon is checked when it is made") {
  CHECK_THROWS_AS((nn::LayerNorm<2, Device>({.epsilon = -1})), ValueError);
  CHECK_THROWS_AS((nn::LayerNorm<2, Device>({.epsilon = INFINITY})), ValueError);
  CHECK_THROWS_AS(UnitNorm({.epsilon = INFINITY}), ValueError);
}

}  // namespace sampan::test
