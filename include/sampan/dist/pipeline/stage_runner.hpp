// One stage's part in one step, without static types, and whatever carries its parcels.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <sampan/data/samplers.hpp>
#include <sampan/dist/mirror.hpp>
#include <sampan/dist/pipeline/parcel.hpp>
#include <sampan/dist/pipeline/schedule.hpp>
#include <utility>
#include <vector>

namespace sampan::detail {

/// One stage's forward pass over one micro-batch, and what backward needs of it.
struct StageTurn {
  Index stage = 0;
  Index micro_batch = 0;
  RandomState random{};  ///< for the stage's layers
  Unpacker inputs{};
  std::vector<Value> outputs{};           ///< on the last stage, the loss
  std::shared_ptr<const void> samples{};  ///< a recomputed function may refer to them
  int calls = 0;                          ///< of the model, by the loss function

  // Only on the last stage.
  Index sample_count = 0;
  double mean = 0;
  double weight = 0;
};

/// What the stages of a step share. The functions are called from several threads.
struct PipelineStep {
  dist::PipelineSchedule schedule;
  Index stages;
  Index micro_batches;
  Index samples;
  RandomState random;
  std::function<void(StageTurn&)> forward;
  std::function<bool(const Leaf&)> trains;
  /// The loss scale times a factor, for a loss in this memory.
  std::function<Array(Memory&, double)> root_gradient;
};

/// Of one stage; the sum over all stages is the step's.
struct StepTotals {
  double weighted_loss = 0;
  double weight = 0;
  /// Backward starts before the batch's weight is known, so it divides by this estimate.
  double assumed_weight = 0;
  double stages_trained = 0;
};

class StageRunner {
 public:
  static constexpr Index nobody = -1;

  StageRunner(const PipelineStep& step, Index stage, int gpu_ordinal)
      : step_(step),
        stage_(stage),
        gpu_ordinal_(gpu_ordinal),
        passes_(passes_of_stage(step.schedule, stage, step.stages, step.micro_batches)) {}

  /// The stage runs on a copy, so that a failed step changes nothing, and stages can share a parameter.
  Mirror& mirror() { return mirror_; }
  const StepTotals& totals() const { return totals_; }
  /// Null but on the last stage.
  Memory* loss_memory() const { return loss_memory_; }

  bool is_done() const { return position_ == passes_.size(); }
  const StagePass& next() const { return passes_[position_]; }
  /// The stage whose parcel the next pass needs.
  Index sender() const { return neighbour(next().is_forward ? -1 : 1); }
  /// The stage that needs the next pass's parcel.
  Index receiver() const { return neighbour(next().is_forward ? 1 : -1); }

  /// Makes the next pass.
  Parcel advance(Parcel received) {
    const StagePass pass = passes_[position_++];
    return pass.is_forward ? forward(pass.micro_batch, std::move(received)) : backward(received);
  }

 private:
  struct Held {
    StageTurn turn;
    std::uint64_t seed;
    std::vector<std::pair<Memory*, Dims>> places{};  ///< of the outputs, whose arrays have been let go
  };

  /// Lets one backward pass start from several tensors.
  struct Roots final : Node {
    Roots() : Node("pipeline", [](Array& total, Array more) { total = std::move(more); }) {}
    void backward(BackwardStep& step) override {
      for (std::size_t i = 0; i < gradients.size(); ++i) {
        if (step.wants(i)) step.give(i, std::move(gradients[i]));
      }
    }

    std::vector<Array> gradients;
  };

  Index neighbour(Index distance) const {
    return stage_ + distance >= 0 && stage_ + distance < step_.stages ? stage_ + distance : nobody;
  }
  bool is_last() const { return stage_ + 1 == step_.stages; }

  static RandomState stream(std::uint64_t seed, Index number) { return {.seed = random_word({.seed = seed}, number)}; }

  SAMPAN_NOINLINE Parcel forward(Index micro_batch, Parcel received) {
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

  void weigh(const StageTurn& turn) {
    loss_memory_ = &turn.outputs.front().array.memory();
    if (turn.weight == 0) return;
    if (totals_.assumed_weight == 0) {
      totals_.assumed_weight = turn.weight * static_cast<double>(std::max<Index>(step_.samples, 1)) /
                               static_cast<double>(std::max<Index>(turn.sample_count, 1));
    }
    totals_.weight += turn.weight;
    totals_.weighted_loss += turn.weight * turn.mean;
  }

  /// A loss of weight zero still leaves zeros, as it does without a pipeline, unless those would be NaN.
  Parcel gradient_of_loss(const StageTurn& turn) const {
    if (turn.weight == 0 && !is_finite(turn.mean)) return {{Parcel::Item{}}};
    const double share = turn.weight == 0 ? 0 : turn.weight / totals_.assumed_weight;
    return {{{step_.root_gradient(*loss_memory_, share)}}};
  }

  static std::shared_ptr<Roots> roots_of(const Held& held, const Parcel& gradients) {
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

  SAMPAN_NOINLINE Parcel backward(const Parcel& received) {
    const Held held = std::move(held_.front());
    held_.pop_front();
    const ReplicaScope scope(mirror_, gpu_ordinal_, stream(held.seed, 2 * stage_ + 2));
    const std::vector<std::shared_ptr<Leaf>>& inputs = held.turn.inputs.leaves();
    BackwardPass pass(Value{{}, roots_of(held, is_last() ? gradient_of_loss(held.turn) : received)});
    pass.want([&](const Leaf& leaf) {
      return std::ranges::any_of(inputs, [&](const auto& input) { return input.get() == &leaf; }) || trains(leaf);
    });
    pass.run(Array(Cpu::memory(), DType::u8, {}), {});

    Parcel sent;
    for (const std::shared_ptr<Leaf>& input : inputs) {
      if (input != nullptr) input->settle_gradient(true);
      sent.items.push_back({input != nullptr ? std::exchange(input->gradient, {}) : Array{}});
    }
    return sent;
  }

  bool trains(const Leaf& leaf) {
    const Leaf* const original = mirror_.original_of(leaf);
    if (!step_.trains(original != nullptr ? *original : leaf)) return false;
    if (original == nullptr) {
      fail<AutogradError>("Pipeline: stage ", stage_, " or the loss function uses a parameter of ", leaf.value.dims(),
                          " that is no member of that stage; make it one, and share weights with tie_to");
    }
    totals_.stages_trained = 1;
    return true;
  }

  const PipelineStep& step_;
  Index stage_;
  int gpu_ordinal_;
  std::vector<StagePass> passes_;
  std::size_t position_ = 0;
  Mirror mirror_{Cpu::memory()};  ///< which leaves every tensor on its device
  std::deque<Held> held_;
  StepTotals totals_;
  Memory* loss_memory_ = nullptr;
};

/// Takes the stages of this process through a step.
struct SAMPAN_VISIBLE StageDriver {
  virtual ~StageDriver() = default;
  virtual StepTotals run(std::deque<StageRunner>& runners) = 0;
};

}  // namespace sampan::detail
