// The bodies of dist/pipeline/stage_runner.hpp.
#pragma once

#include <sampan/dist/pipeline/stage_runner.hpp>

namespace sampan::detail {

SAMPAN_BODY StageRunner::StageRunner(const PipelineStep& step, Index stage, int gpu_ordinal)
    : step_(step),
      stage_(stage),
      gpu_ordinal_(gpu_ordinal),
      passes_(passes_of_stage(step.schedule, stage, step.stages, step.micro_batches)) {}

SAMPAN_BODY Parcel StageRunner::advance(Parcel received) {
  const StagePass pass = passes_[position_++];
  return pass.is_forward ? forward(pass.micro_batch, std::move(received)) : backward(received);
}

SAMPAN_BODY std::vector<double> StageRunner::weights_for(double weight) const {
  std::vector<double> weights{weight};
  for (std::size_t i = 1; i < first_weights_.size(); ++i)
    weights.push_back(first_weights_[i] / first_weights_[0] * weight);
  return weights;
}

SAMPAN_BODY Index StageRunner::neighbour(Index distance) const {
  return stage_ + distance >= 0 && stage_ + distance < step_.stages ? stage_ + distance : nobody;
}

SAMPAN_BODY SAMPAN_NOINLINE Parcel StageRunner::forward(Index micro_batch, Parcel received) {
  const std::uint64_t seed = stage_ == 0 ? random_word(step_.random, micro_batch) : received.seed;
  Held& held = held_.emplace_back(Held{{.stage = stage_,
                                        .micro_batch = micro_batch,
                                        .random = stream(seed, 2 * stage_ + 1),
                                        .inputs = Unpacker(std::move(received))},
                                       seed});
  StageTurn& turn = held.turn;
  // The loss function draws the same numbers on every stage, so that it can mix inputs and labels alike.
  const ReplicaScope scope(mirror_, gpu_ordinal_, stream(seed, 0));
  step_.forward(turn);
  if (turn.calls == 0) fail<ValueError>("Pipeline: the loss function must call the model that it is given");
  if (is_last()) weigh(turn);
  Parcel sent = parcel_of(turn.outputs, seed);
  for (Value& output : turn.outputs) {
    held.places.emplace_back(output.array.defined() ? &output.array.memory() : nullptr, output.dims());
    output.array = {};
  }
  return sent;
}

SAMPAN_BODY void StageRunner::weigh(const StageTurn& turn) {
  loss_memory_ = &turn.outputs.front().array.memory();
  const double proportions = proportions_of("Pipeline", turn.weights);
  const double weight = turn.weights[0];
  if (weight == 0) return;
  if (totals_.assumed_weight != 0) {
    require_same_proportions("Pipeline", proportions, proportions_of("Pipeline", first_weights_));
  } else {
    first_weights_ = turn.weights;
    totals_.assumed_weight = weight * static_cast<double>(std::max<Index>(step_.samples, 1)) /
                             static_cast<double>(std::max<Index>(turn.sample_count, 1));
  }
  totals_.weight += weight;
  totals_.weighted_loss += weight * turn.mean;
}

SAMPAN_BODY Parcel StageRunner::gradient_of_loss(const StageTurn& turn) const {
  const double weight = turn.weights[0];
  if (weight == 0 && !is_finite(turn.mean)) return {{Parcel::Item{}}};
  const double share = weight == 0 ? 0 : weight / totals_.assumed_weight;
  return {{{step_.root_gradient(*loss_memory_, share)}}};
}

SAMPAN_BODY std::shared_ptr<Roots> StageRunner::roots_of(const Held& held, const Parcel& gradients) {
  auto roots = std::make_shared<Roots>();
  if (gradients.items.size() != held.places.size()) {
    fail<ShapeError>("Pipeline: ", gradients.items.size(), " gradients came for ", held.places.size(), " tensors");
  }
  for (std::size_t i = 0; i < held.places.size(); ++i) {
    const Array& gradient = gradients.items[i].array;
    if (!gradient.defined() || !held.turn.outputs[i].requires_grad()) continue;
    const auto& [memory, dims] = held.places[i];
    check_dims("Pipeline: a stage's backward pass", dims, gradient.dims());
    roots->inputs.push_back(held.turn.outputs[i].node);
    roots->gradients.push_back(&gradient.memory() == memory ? gradient : gradient.copied_to(*memory));
  }
  return roots;
}

SAMPAN_BODY SAMPAN_NOINLINE Parcel StageRunner::backward(const Parcel& received) {
  const Held held = std::move(held_.front());
  held_.pop_front();
  const ReplicaScope scope(mirror_, gpu_ordinal_, stream(held.seed, 2 * stage_ + 2));
  const std::vector<std::shared_ptr<Leaf>>& inputs = held.turn.inputs.leaves();
  BackwardPass pass(Value{{},
                          roots_of(held, is_last() ? gradient_of_loss(held.turn) : received),
                          std::ranges::any_of(held.turn.outputs, &Value::from_gradient)});
  pass.want([&](const Leaf& leaf) {
    return std::ranges::any_of(inputs, [&](const auto& input) { return input.get() == &leaf; }) || trains(leaf);
  });
  pass.run(Roots::unread_gradient(), {});

  Parcel sent;
  for (const std::shared_ptr<Leaf>& input : inputs) {
    if (input != nullptr) input->settle_gradient(true);
    sent.items.push_back({input != nullptr ? std::exchange(input->gradient, {}) : Array{}});
  }
  return sent;
}

SAMPAN_BODY bool StageRunner::trains(const Leaf& leaf) {
  const Leaf* const original = mirror_.original_of(leaf);
  if (!step_.trains(original != nullptr ? *original : leaf)) return false;
  if (original == nullptr) {
    fail<AutogradError>("Pipeline: stage ", stage_, " or the loss function uses a parameter of ", leaf.value.dims(),
                        " that is no member of that stage; make it one, and share weights with tie_to");
  }
  totals_.stages_trained = 1;
  return true;
}

}  // namespace sampan::detail
