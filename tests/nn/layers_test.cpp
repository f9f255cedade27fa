#include <cmath>
#include <cstdint>
#include <thread>
#include <type_traits>
#include <vector>

#include "support/catch.hpp"
#include "support/tensors.hpp"

namespace sampan::test {
namespace {

template <class T>
using SmallCnn =
    nn::Sequential<nn::Conv2d<2, 4, Window{.size = 3, .padding = 1}, Device, T>, nn::BatchNorm<4, Device, T>, nn::Relu,
                   nn::MaxPool2d<2>, nn::Conv2d<4, 3, Window{.size = {1, 2}}, Device, T>, nn::Relu6, nn::Flatten,
                   nn::Dropout, nn::Linear<6, 5, Device, T>, nn::Relu, nn::Linear<5, 2, Device, T>>;
template <class T>
using SmallImages = Tensor<Shape<dyn, 4, 4, 2>, T, Device>;

/// The same layers, called one at a time.
template <class Net, class X>
auto run_unfused(const Net& net, const X& x) {
  const auto pooled = max_pool2d<2>(relu(net.template layer<1>()(net.template layer<0>()(x))));
  const auto features = net.template layer<7>()(flatten(relu6(net.template layer<4>()(pooled))));
  return net.template layer<10>()(relu(net.template layer<8>()(features)));
}

}  // namespace

TEST_CASE("fused layers give the values, gradients and statistics of separate ones") {
  for (const bool training : {true, false}) {
    manual_seed(1);
    SmallCnn<float> fused;
    nn::set_training(fused, training);
    const SmallCnn<float> separate = fused;
    const auto x = SmallImages<float>::randn({5, 4, 4, 2});

    const RandomState state = random_state();
    const auto y = fused(x);
    static_assert(std::is_same_v<decltype(y)::ShapeType, Shape<dyn, 2>>);
    set_random_state(state);
    const auto expected = run_unfused(separate, x);
    CHECK(largest_difference(y, expected) < 1e-5);

    sum(square(y)).backward();
    sum(square(expected)).backward();
    CHECK(sum(abs(fused.layer<0>().weight.grad())).item() > 1e-3F);
    CHECK(largest_difference(fused.layer<0>().weight.grad(), separate.layer<0>().weight.grad()) < 1e-5);
    CHECK(largest_difference(fused.layer<1>().bias.grad(), separate.layer<1>().bias.grad()) < 1e-5);
    CHECK(largest_difference(fused.layer<1>().running_var, separate.layer<1>().running_var) < 1e-6);
    CHECK(fused.layer<1>().num_batches_tracked.item() == (training ? 1 : 0));
  }
}

TEST_CASE("a max pooling after a batch norm gives what the layers give in turn, whatever the signs of its weights") {
  using Images = Tensor<Shape<dyn, dyn, dyn, 2>, float, Device>;
  using Block = nn::Sequential<nn::Conv2d<2, 19, 1, Device>, nn::BatchNorm<19, Device>, nn::Relu6,
                               nn::MaxPool2d<Window{.size = {2, 3}}>>;
  // Seven columns leave a gap between the windows, and under a weight of zero all values tie.
  for (const auto& [columns, first_weight] : {std::pair{6, -2.0F}, {7, -2.0F}, {6, 0.0F}}) {
    for (const bool training : {true, false}) {
      CAPTURE(columns, first_weight, training);
      manual_seed(5);
      Block fused;
      std::vector<float> weights = Tensor<Shape<19>>::randn().to_vector();
      weights[0] = first_weight;
      fused.layer<1>().weight.assign(Tensor<Shape<19>, float, Device>(weights) * 3);
      fused.layer<1>().bias.fill(1);
      nn::set_training(fused, training);
      const Block separate = fused;
      const auto x = Images::randn({3, 4, columns, 2}).set_requires_grad();
      const auto y = fused(x);
      const auto expected = separate.layer<3>()(relu6(separate.layer<1>()(separate.layer<0>()(x))));
      CHECK(largest_difference(y, expected) < 1e-5);

      const auto upstream = y.detach() * 0.01 + 0.1;
      sum(y * upstream).backward();
      CHECK(max(abs(x.grad())).item() > 0.1F);
      sum(expected * -upstream).backward();
      CHECK(max(abs(x.grad())).item() < 1e-4F);
      CHECK(largest_difference(fused.layer<1>().weight.grad(), -separate.layer<1>().weight.grad()) < 1e-4);
      CHECK(largest_difference(fused.layer<1>().bias.grad(), -separate.layer<1>().bias.grad()) < 1e-4);
    }
  }
}

TEST_CASE("a chain of convolutions and batch norms gives what its layers give in turn, and keeps less") {
  constexpr Window padded{.size = 3, .padding = 1};
  using Chain = nn::Sequential<nn::Conv2d<2, 8, padded, Device>, nn::BatchNorm<8, Device>, nn::Relu6,
                               nn::Conv2d<8, 8, padded, Device>, nn::BatchNorm<8, Device>, nn::Conv2d<8, 8, 1, Device>,
                               nn::BatchNorm<8, Device>, nn::Relu>;
  const auto in_turn = [](const Chain& net, const auto& x) {
    const auto first = relu6(net.layer<1>()(net.layer<0>()(x)));
    return relu(net.layer<6>()(net.layer<5>()(net.layer<4>()(net.layer<3>()(first)))));
  };
  for (const bool training : {true, false}) {
    manual_seed(5);
    Chain fused;
    nn::init::uniform(fused.layer<1>().weight, -5, 5);
    nn::init::uniform(fused.layer<4>().bias, -1, 1);
    nn::set_training(fused, training);
    const Chain separate = fused;
    const auto x = Tensor<Shape<4, 8, 8, 2>, float, Device>::randn();
    const auto target = Tensor<Shape<4, 8, 8, 8>, float, Device>::randn();

    const std::size_t before = Device{}.memory().usage().in_use;
    const auto y = fused(x);
    const std::size_t activations = (Device{}.memory().usage().in_use - before) / (y.size() * sizeof(float));
    CHECK(activations == (std::same_as<Device, Cpu> ? 4 : 6));
    const auto expected = in_turn(separate, x);
    CHECK(largest_difference(y, expected) < 1e-4);

    const Chain repeated = separate;
    mean(recompute([&](const auto& input) { return repeated(input); }, x) * target).backward();
    mean(y * target).backward();
    CHECK(largest_difference(repeated.layer<3>().weight.grad(), fused.layer<3>().weight.grad()) < 1e-6);
    mean(expected * target).backward();
    CHECK(max(abs(fused.layer<3>().weight.grad())).item() > 1e-3F);
    CHECK(largest_difference(fused.layer<0>().weight.grad(), separate.layer<0>().weight.grad()) < 1e-5);
    CHECK(largest_difference(fused.layer<1>().weight.grad(), separate.layer<1>().weight.grad()) < 1e-5);
    CHECK(largest_difference(fused.layer<3>().weight.grad(), separate.layer<3>().weight.grad()) < 1e-5);
    CHECK(largest_difference(fused.layer<5>().weight.grad(), separate.layer<5>().weight.grad()) < 1e-5);
    CHECK(largest_difference(fused.layer<4>().running_var, separate.layer<4>().running_var) < 1e-5);
  }
}

TEST_CASE("separable convolutions share their backward passes with their batch norms, whatever is frozen") {
  using Depthwise = nn::Conv2d<6, 6, Window{.size = 3, .stride = 2, .padding = 1}, Device>;
  using Pointwise = nn::Conv2d<6, 6, 1, Device>;
  using Norm = nn::BatchNorm<6, Device>;
  for (const int frozen : {0, 1, 2, 3}) {
    CAPTURE(frozen);
    manual_seed(7);
    nn::Sequential fused{
        Pointwise({.bias = false}), Norm{}, nn::Relu{}, Depthwise({.groups = 6, .bias = false}), Norm{}, nn::Relu6{},
        Pointwise({.bias = false}), Norm{}};
    nn::init::uniform(fused.layer<1>().bias, -1, 1);  // or the next norm would cancel the weight
    if (frozen == 1) nn::freeze(fused.layer<3>());
    if (frozen == 2) nn::freeze(fused.layer<4>());
    if (frozen == 3) nn::freeze(fused.layer<0>());
    const auto separate = fused;
    const auto x = Tensor<Shape<8, 11, 12, 6>, float, Device>::randn();
    const auto target = Tensor<Shape<8, 6, 6, 6>, float, Device>::randn();
    const auto loss = mean(fused(x) * target);
    loss.backward({.keep_graph = true});
    loss.backward();
    const auto first = relu(separate.layer<1>()(separate.layer<0>()(x)));
    const auto second = relu6(separate.layer<4>()(separate.layer<3>()(first)));
    mean(separate.layer<7>()(separate.layer<6>()(second)) * target * 2).backward();

    CHECK(max(abs(fused.layer<1>().weight.grad())).item() > 1e-4F);
    CHECK(largest_difference(fused.layer<1>().weight.grad(), separate.layer<1>().weight.grad()) < 1e-5);
    CHECK(largest_difference(fused.layer<1>().bias.grad(), separate.layer<1>().bias.grad()) < 1e-5);
    CHECK(largest_difference(fused.layer<6>().weight.grad(), separate.layer<6>().weight.grad()) < 1e-5);
    if (frozen != 1)
      CHECK(largest_difference(fused.layer<3>().weight.grad(), separate.layer<3>().weight.grad()) < 1e-5);
    if (frozen != 2) CHECK(largest_difference(fused.layer<4>().bias.grad(), separate.layer<4>().bias.grad()) < 1e-5);
    if (frozen != 3)
      CHECK(largest_difference(fused.layer<0>().weight.grad(), separate.layer<0>().weight.grad()) < 1e-5);
  }
}

TEST_CASE("a 16-bit max pooling after a batch norm gives what the layers give in turn") {
  manual_seed(8);
  nn::Sequential<nn::Conv2d<2, 19, 1, Device>, nn::BatchNorm<19, Device>, nn::Relu, nn::MaxPool2d<2>> fused;
  const auto separate = fused;
  const auto x = cast<bfloat16>(Tensor<Shape<5, 20, 18, 2>, float, Device>::randn());
  const auto y = cast<float>(fused(x));
  const auto expected = cast<float>(separate.layer<3>()(relu(separate.layer<1>()(separate.layer<0>()(x)))));
  CHECK(largest_difference(y, expected) < 1e-2);
  mean(square(y)).backward();
  mean(square(expected)).backward();
  CHECK(max(abs(fused.layer<0>().weight.grad())).item() > 1e-3F);
  CHECK(largest_difference(fused.layer<0>().weight.grad(), separate.layer<0>().weight.grad()) < 2e-3);
  CHECK(largest_difference(fused.layer<1>().weight.grad(), separate.layer<1>().weight.grad()) < 2e-3);
}

TEST_CASE("a layer that was prepared for inference still follows its weight") {
  using Conv = nn::Conv2d<2, 20, 3, Device>;
  manual_seed(6);
  const auto x = SmallImages<float>::randn({2, 4, 4, 2});
  const auto is_current = [&](const Conv& conv) {
    return largest_difference(conv(x), conv2d(x, conv.weight, conv.bias)) == 0;
  };
  Conv conv;
  nn::prepare_for_inference(conv);
  CHECK(is_current(conv));
  Conv copy = conv;
  nn::init::uniform(copy.weight);
  CHECK((is_current(copy) && is_current(conv)));

  optim::Optimizer opt{conv, optim::Sgd{.lr = 1}};
  opt.minimize(sum(conv(x)));
  CHECK(is_current(conv));
  nn::prepare_for_inference(conv);
  conv.weight.assign(copy.weight);
  CHECK(is_current(conv));
  nn::prepare_for_inference(conv);
  conv.weight = Conv().weight;
  CHECK(is_current(conv));
  nn::prepare_for_inference(conv);
  const InstructionSet usual = instruction_set();
  set_instruction_set(InstructionSet::baseline);
  CHECK(is_current(conv));
  set_instruction_set(usual);
}

TEST_CASE("a whole network passes the gradient check, dropout included") {
  manual_seed(2);
  SmallCnn<double> net;
  auto x = SmallImages<double>::randn({3, 4, 4, 2});
  const GradientCheck check = check_gradients([&] { return net(x); }, net, x);
  INFO(check.message);
  CHECK(check.passed);
}

TEST_CASE("inference on a const model from several threads gives the recorded pass's values", "[threads]") {
  manual_seed(3);
  SmallCnn<float> net;
  const auto x = SmallImages<float>::randn({600, 4, 4, 2});
  net(x * 2 + 1);  // moves the running statistics
  nn::eval(net);
  const SmallCnn<float>& shared = net;
  const auto expected = shared(x).detach();

  std::vector<double> differences(4, INFINITY);
  std::vector<std::thread> threads;
  threads.reserve(differences.size());
  for (double& difference : differences) {
    threads.emplace_back([&] {
      shared(x);
      const NoGrad no_grad;
      difference = largest_difference(shared(x), expected);
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (const double difference : differences) CHECK(difference < 1e-5);
}

TEST_CASE("batch norm survives a batch of one, an empty one and NaN") {
  const nn::BatchNorm<2, Device> norm;
  CHECK(norm(Matrix{{3, 4}}).to_vector() == Floats{0, 0});
  CHECK(norm(Matrix::zeros({0, 2})).dims() == Dims{0, 2});
  norm(Matrix{{NAN, 1}, {2, 3}});
  CHECK(norm.running_mean.to_vector() == Floats{0, 0});
  CHECK(norm.running_var.to_vector() == Floats{1, 1});
}

TEST_CASE("a frozen layer gets no gradient but passes one on") {
  nn::Sequential<nn::Linear<3, 3, Device>, nn::Tanh, nn::Linear<3, 1, Device>> net;
  nn::freeze(net.layer<2>());
  sum(net(Vector{1, 2, 3})).backward();
  CHECK_FALSE(net.layer<2>().weight.has_grad());
  CHECK(net.layer<0>().weight.has_grad());
  nn::unfreeze(net);
  CHECK(nn::count_parameters(net).frozen == 0);
}

TEST_CASE("sizes that are dyn are checked at run time") {
  const nn::Linear<dyn, 2, Device> linear_layer(5, 2);
  CHECK(linear_layer(Matrix::zeros({7, 5})).dims() == Dims{7, 2});
  CHECK_THROWS_WITH(linear_layer(Matrix::zeros({7, 4})),
                    ContainsSubstring("needs 5 features") && ContainsSubstring("[7, 4]"));
  CHECK_THROWS_AS((nn::Linear<dyn, 2, Device>(5, 3)), ShapeError);
  CHECK_THROWS_AS((nn::Linear<dyn, dyn, Device>(0, 3)), ValueError);
  CHECK_THROWS_AS((nn::Conv2d<dyn, dyn, 3, Device>(6, 4, {.groups = 3})), ValueError);
  CHECK_THROWS_AS((nn::BatchNorm<dyn, Device>(3)(Matrix::zeros({2, 4}))), ShapeError);
  CHECK_THROWS_AS(nn::Dropout(1.5), ValueError);
  CHECK((nn::Conv2d<dyn, dyn, 3, Device>(6, 6, {.groups = 6}).weight.dims() == Dims{6, 3, 3, 1}));
}

TEST_CASE("the layers without a fused form match their functions") {
  const auto x = SmallImages<float>::randn({2, 4, 4, 2});
  const nn::Sequential net{nn::AvgPool2d<2>{},    nn::LeakyRelu{.slope = 0.2}, [](const auto& y) { return y * 2; },
                           nn::GlobalAvgPool2d{}, nn::LayerNorm<2, Device>{},  nn::LogSoftmax{}};
  const auto pooled = mean<1, 2>(leaky_relu(avg_pool2d<2>(x), 0.2) * 2);
  CHECK(largest_difference(net(x), log_softmax(layer_norm(pooled, Vector{1, 1}))) == 0);

  const nn::Embedding<5, 3, Device> table;
  const auto rows = table(Tensor<Shape<1, 2>, std::int32_t, Device>{4, 0});
  static_assert(std::is_same_v<decltype(rows)::ShapeType, Shape<1, 2, 3>>);
  CHECK(rows.at(0, 0, 2) == table.weight.at(4, 2));
}

TEST_CASE("initialisers give the variance of their formula") {
  manual_seed(4);
  nn::Conv2d<20, 50, 3, Device> conv;  // fan_in 180, fan_out 450
  const auto measured = [&] { return mean(square(conv.weight.detach())).item(); };
  CHECK(measured() == Approx(1.0 / 180 / 3).epsilon(0.06));
  nn::init::kaiming_normal(conv.weight);
  CHECK(measured() == Approx(2.0 / 180).epsilon(0.06));
  nn::init::kaiming_uniform(conv.weight);
  CHECK(measured() == Approx(2.0 / 180).epsilon(0.06));
  nn::init::xavier_normal(conv.weight);
  CHECK(measured() == Approx(2.0 / 630).epsilon(0.06));
  nn::init::xavier_uniform(conv.weight, 2);
  CHECK(measured() == Approx(8.0 / 630).epsilon(0.06));
  nn::init::constant(conv.weight, 3);
  CHECK(measured() == Approx(9));
}

TEST_CASE("the summary lists layers and counts their parameters") {
  nn::Sequential<nn::Linear<784, 10, Device>, nn::Relu, nn::BatchNorm<10, Device>> net;
  net.layer<0>().bias.set_frozen(true);
  CHECK(nn::summary(net) ==
        "(model)   Sequential\n"
        "0         Linear(784 -> 10)\n"
        "0.weight    [10, 784]        7,840\n"
        "0.bias      [10] frozen         10\n"
        "1         Relu\n"
        "2         BatchNorm(10)\n"
        "2.weight    [10]                10\n"
        "2.bias      [10]                10\n"
        "7,870 parameters: 7,860 trainable, 10 frozen\n");
}

}  // namespace sampan::test
