#include <sampan/cuda.hpp>
#include <sampan/dist/pipeline.hpp>
#include <sampan/nn/linear.hpp>
#include <sampan/nn/losses.hpp>
#include <sampan/optim/clip.hpp>
#include <sampan/optim/optimizer.hpp>
#include <sampan/optim/sgd.hpp>
#include <vector>

#include "support/catch.hpp"

namespace sampan::test {
namespace {

nn::Linear<4, 4, Cuda> pipeline_stage_on(Cuda device) {
  const gpu::Scope scope(device);
  return {};
}

struct PipelineLoss {
  template <class Model, class Share>
  auto operator()(const Model& model, const Share& share) const {
    const auto y = model(share.template get<0>());
    return mean_loss(y * y, share.template get<1>());
  }
};

template <class Model>
std::vector<float> pipeline_outputs_after_training(Model& model) {
  using Rows = Tensor<Shape<dyn, 4>>;
  manual_seed(2);
  const Rows x = Rows::randn({5, 4});
  const data::Batch<Rows, Rows> batch({.indices = {0, 1, 2, 3, 4}}, x, Rows::rand({5, 4}));
  optim::Optimizer opt{model, optim::ClipByGlobalNorm{0.1}, optim::Sgd{.lr = 1}};
  for (int step = 0; step < 3; ++step) opt.minimize(model, batch, PipelineLoss{});
  return model(x).to_vector();
}

}  // namespace

TEST_CASE("a pipeline over the CPU and GPUs trains as the CPU alone does") {
  const Cuda last{gpu::count() > 1 ? 1 : 0};
  using Layer = nn::Linear<4, 4>;
  manual_seed(1);
  nn::Sequential<Layer, Layer, Layer> plain;
  manual_seed(1);
  nn::Sequential staged{Layer{}, pipeline_stage_on(Cuda{0}), pipeline_stage_on(last)};
  dist::Pipeline pipeline{staged, dist::PipelineOptions{.micro_batches = 3}, Cpu{}, Cuda{0}, last};

  const std::vector<float> expected = pipeline_outputs_after_training(plain);
  const std::vector<float> actual = pipeline_outputs_after_training(pipeline);
  REQUIRE(actual.size() == expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) CHECK(actual[i] == Approx(expected[i]).margin(1e-4));

  if (last.ordinal() == 0) return;
  CHECK_THROWS_WITH((dist::Pipeline{staged, dist::PipelineOptions{}, Cpu{}, last, last}),
                    ContainsSubstring("stage 1 is to run on cuda:1, but its 'weight' is on cuda:0"));
}

}  // namespace sampan::test
