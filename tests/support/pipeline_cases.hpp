// The stages and the data that the tests of pipelines on threads and on ranks share.
#pragma once

#include <cstdint>
#include <sampan/data/batch.hpp>
#include <sampan/dist/pipeline/schedule.hpp>
#include <sampan/nn/cross_entropy.hpp>
#include <sampan/nn/embedding.hpp>
#include <sampan/nn/linear.hpp>
#include <sampan/nn/sequential.hpp>
#include <sampan/ops/activations.hpp>
#include <sampan/ops/math.hpp>
#include <tuple>
#include <vector>

namespace sampan::test {

// In double, so that a wrong weight cannot pass for rounding.
using StageIds = Tensor<Shape<dyn>, std::int64_t>;
using StageRows = Tensor<Shape<dyn, 4>, double>;
using StageBatch = data::Batch<StageIds, StageIds>;

/// Its gradient is row-sparse. It hands on two tensors with gradients, and one without.
struct FrontStage {
  nn::Embedding<9, 4, Cpu, double> table;
  SAMPAN_MEMBERS(table)

  std::tuple<StageRows, StageRows, StageIds> operator()(const StageIds& ids) const {
    const StageRows rows = table(ids);
    return {tanh(rows), rows, ids};
  }
};

struct MiddleStage {
  nn::Linear<4, 4, Cpu, double> layer;
  SAMPAN_MEMBERS(layer)

  StageRows operator()(const std::tuple<StageRows, StageRows, StageIds>& input) const {
    return tanh(layer(std::get<0>(input))) + std::get<1>(input);
  }
};

using BackStage = nn::Linear<4, 4, Cpu, double>;
using StagedNet = nn::Sequential<FrontStage, MiddleStage, BackStage>;

inline constexpr std::int64_t ignored_label = -100;

/// Samples `first` to `first + count` of an endless data set. A third of the labels are ignored, so micro-batches of
/// one size differ in weight, and some have none.
inline StageBatch stage_batch(Index first, Index count, Index fillers = 0) {
  data::Selection samples;
  std::vector<std::int64_t> ids;
  std::vector<std::int64_t> labels;
  for (Index i = first; i < first + count; ++i) {
    samples.indices.push_back(i);
    ids.push_back(static_cast<std::int64_t>(detail::random_word({}, i, 0) % 9));
    labels.push_back(detail::random_word({}, i, 1) % 3 == 0 ? ignored_label : ids.back() % 4);
  }
  samples.fillers = fillers;
  return {samples, StageIds(ids), StageIds(labels)};
}

inline constexpr auto stage_loss = [](const auto& model, const auto& share) {
  const auto& [ids, labels] = share;
  return cross_entropy(model(ids), labels);
};

inline constexpr auto both_schedules = {dist::PipelineSchedule::forward_then_backward,
                                        dist::PipelineSchedule::one_forward_one_backward};

/// Every parameter's values, one after another.
template <class M>
std::vector<double> stage_weights(const M& model) {
  std::vector<double> all;
  for_each_parameter(model, [&](const std::string& /*name*/, const auto& parameter) {
    for (const auto value : parameter.to_vector()) all.push_back(value);
  });
  return all;
}

}  // namespace sampan::test
