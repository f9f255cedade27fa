#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "support/catch.hpp"
#include "support/tensors.hpp"

namespace sampan::test {
namespace {

using Square = nn::Linear<2, 2, Device>;

struct TiedPair {
  Square encoder;
  Square decoder;
  SAMPAN_MEMBERS(encoder, decoder)

  TiedPair() { decoder.weight.tie_to(encoder.weight); }
};

class Nested {
  std::vector<Square> blocks_{Square({.bias = false}), Square({.bias = false})};
  std::optional<Square> absent_;
  std::unique_ptr<nn::BatchNorm<2, Device>> norm_ = std::make_unique<nn::BatchNorm<2, Device>>();

 public:
  SAMPAN_MEMBERS(blocks_, absent_, norm_)
};

}  // namespace

TEST_CASE("members are named as PyTorch names them") {
  const Nested model;
  std::string names;
  const auto note = [&](const std::string& name, const auto& /*tensor*/) { names += name + " "; };
  for_each_parameter(model, note);
  CHECK(names == "blocks.0.weight blocks.1.weight norm.weight norm.bias ");
  names.clear();
  for_each_buffer(model, note);
  CHECK(names == "norm.running_mean norm.running_var norm.num_batches_tracked ");
}

TEST_CASE("copying a parameter is deep, and moving keeps its identity") {
  Square original;
  original.weight.fill(1);
  Square copied = original;
  copied.weight.fill(2);
  CHECK(original.weight.at(0, 0) == 1);

  const Matrix handle = original.weight;
  Square moved = std::move(original);
  moved = copied;
  CHECK(handle.at(0, 0) == 2);
  sum(handle).backward();
  CHECK(moved.weight.has_grad());
  CHECK_FALSE(copied.weight.has_grad());
}

TEST_CASE("tied parameters share one gradient") {
  TiedPair model;
  model.encoder.weight.assign(Matrix{{1, 0}, {0, 2}});
  model.encoder.bias.fill(0);
  sum(model.decoder(model.encoder(Vector{1, 1}))).backward();
  CHECK(model.encoder.weight.grad().to_vector() == Floats{1 + 1, 2 + 1, 1 + 2, 2 + 2});
  CHECK(nn::count_parameters(model).total() == 4 + 2 + 2);
}

TEST_CASE("a clone keeps ties and frozen flags, and nothing else in common") {
  TiedPair model;
  model.encoder.bias.set_frozen(true);
  TiedPair twin = clone(model);
  CHECK(largest_difference(twin.decoder.bias, model.decoder.bias) == 0);
  CHECK(twin.encoder.bias.frozen());
  twin.encoder.weight.fill(5);
  CHECK(twin.decoder.weight.at(1, 1) == 5);
  CHECK(model.decoder.weight.at(1, 1) != 5);

  nn::Linear<dyn, dyn, Device> wider(3, 2);
  CHECK_THROWS_WITH(clone_into(model.encoder, wider), ContainsSubstring("[2, 2]") && ContainsSubstring("[2, 3]"));
}

TEST_CASE("a new value for a convolution's weight keeps its layout in files") {
  nn::Conv2d<2, 3, 1, Device> conv;
  conv.weight = decltype(conv.weight)(conv.weight.detach() * 2);
  CHECK(detail::collect_state(conv).front().file_axes == Dims{0, 3, 1, 2});
}

TEST_CASE("a clone that would share its tensors is refused") {
  CHECK_THROWS_WITH(clone(std::make_shared<Square>()), ContainsSubstring("same tensor on both sides"));
}

}  // namespace sampan::test
