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
#include <sampan/tensor/loss_terms.hpp>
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
  std::vector<double> weights{};  ///< of the loss's terms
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

  StageRunner(const PipelineStep& step, Index stage, int gpu_ordinal);

  /// The stage runs on a copy, so that a failed step changes nothing, and stages can share a parameter.
  Mirror& mirror() { return mirror_; }
  const StepTotals& totals() const { return totals_; }
  /// Null but on the last stage.
  Memory* loss_memory() const { return loss_memory_; }
  /// The weights of the loss's terms, for a batch whose first is `weight`. Only the last stage knows of several.
  std::vector<double> weights_for(double weight) const;

  bool is_done() const { return position_ == passes_.size(); }
  const StagePass& next() const { return passes_[position_]; }
  /// The stage whose parcel the next pass needs.
  Index sender() const { return neighbour(next().is_forward ? -1 : 1); }
  /// The stage that needs the next pass's parcel.
  Index receiver() const { return neighbour(next().is_forward ? 1 : -1); }

  /// Makes the next pass.
  Parcel advance(Parcel received);

 private:
  struct Held {
    StageTurn turn;
    std::uint64_t seed;
    std::vector<std::pair<Memory*, Dims>> places{};  ///< of the outputs, whose arrays have been let go
  };

  Index neighbour(Index distance) const;
  bool is_last() const { return stage_ + 1 == step_.stages; }

  static RandomState stream(std::uint64_t seed, Index number) { return {.seed = random_word({.seed = seed}, number)}; }

  Parcel forward(Index micro_batch, Parcel received);
  void weigh(const StageTurn& turn);

  /// A loss of weight zero still leaves zeros, as it does without a pipeline, unless those would be NaN.
  Parcel gradient_of_loss(const StageTurn& turn) const;

  static std::shared_ptr<Roots> roots_of(const Held& held, const Parcel& gradients);
  Parcel backward(const Parcel& received);
  bool trains(const Leaf& leaf);

  const PipelineStep& step_;
  Index stage_;
  int gpu_ordinal_;
  std::vector<StagePass> passes_;
  std::size_t position_ = 0;
  Mirror mirror_{Cpu::memory()};  ///< which leaves every tensor on its device
  std::deque<Held> held_;
  StepTotals totals_;
  Memory* loss_memory_ = nullptr;
  std::vector<double> first_weights_;  ///< of the first micro-batch that has any
};

/// Takes the stages of this process through a step.
struct SAMPAN_VISIBLE StageDriver {
  virtual ~StageDriver() = default;
  virtual StepTotals run(std::deque<StageRunner>& runners) = 0;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/pipeline/impl/stage_runner.ipp>
#endif
