// The typed front of a pipeline's step, the same on threads and on ranks.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <sampan/data/batch.hpp>
#include <sampan/dist/pipeline/stage_call.hpp>
#include <sampan/tensor/loss.hpp>
#include <string>
#include <tuple>
#include <unordered_set>
#include <utility>

namespace sampan::detail {

template <Floating T, AnyDevice Device>
Array scaled_by(const Array& array, double factor) {
  const Device device = Device::owning(array.memory());
  return map<T>(device, array.dims(), functor::Multiply{}, array, filled<T>(device, {}, factor));
}

inline void scale_gradient(Leaf& leaf, double factor, Array (*multiplied)(const Array&, double)) {
  if (leaf.gradient.defined()) leaf.gradient = multiplied(leaf.gradient, factor);
  for (RowGradient& piece : leaf.row_gradients) piece.values = multiplied(piece.values, factor);
}

template <Module M>
void scale_gradients(const M& module, double factor) {
  std::unordered_set<const Leaf*> scaled;  // a tied parameter is met twice
  for_each_parameter(module, [&]<class X>(const std::string& /*name*/, const X& parameter) {
    Leaf& leaf = *value_of(parameter).leaf();
    if (scaled.insert(&leaf).second) scale_gradient(leaf, factor, scaled_by<ElementOf<X>, DeviceOf<X>>);
  });
}

/// The stages of a pipeline as this process sees them. `Devices` is a tuple of devices, or an array of NoDevice.
template <class Devices, class... Stages>
struct StageList {
  static_assert((std::copy_constructible<Stages> && ...),
                "a stage runs on a copy of its struct, so it must be copyable");
  static constexpr std::size_t count = sizeof...(Stages);
  using Call = StageCall<Devices, Stages...>;

  std::tuple<const Stages*...> stages;  ///< null for one that is in another process
  Devices devices;

  /// Leaves the whole batch's gradients in the stages, and returns its loss.
  template <class Batch, class LossFunction, class Trainer>
  auto leave_gradients(const Batch& batch, LossFunction& loss_of, const Trainer& trainer,
                       const dist::PipelineOptions& options, Index least_share, StageDriver& driver) const {
    using Share = decltype(share_for(0, batch));
    using Result = decltype(loss_of(std::declval<Call&>(), std::declval<const Share&>()).detach());
    static_assert(
        is_loss<Result>,
        "a pipeline weights its losses by what each is the mean of: return a Loss, as from mean_loss(values)");
    using T = ElementOf<Result>;
    using Device = DeviceOf<Result>;
    if (thread_context().replayables != nullptr) fail<ValueError>("Pipeline: a step cannot be captured");
    if (!grad_enabled()) fail<AutogradError>("Pipeline: a step cannot be made under NoGrad");

    const auto root_gradient = [&](Memory& memory, double share) {
      return scaled_by<T, Device>(trainer.template root_gradient<T>(Device::owning(memory)), share);
    };
    const Outcome outcome = run(
        {options.schedule, count, std::clamp<Index>(batch.size() / least_share, 1, options.micro_batches), batch.size(),
         next_mask_call(), nullptr, [&](const Leaf& leaf) { return trainer.trains(leaf); }, root_gradient},
        batch, loss_of, driver);
    const StepTotals& totals = outcome.totals;
    if (totals.stages_trained == 0 && totals.weight != 0) trainer.report_unreached();
    const Device device = outcome.loss_memory != nullptr ? Device::owning(*outcome.loss_memory) : Device{};
    const double mean = totals.weight == 0 ? 0 : totals.weighted_loss / totals.weight;
    // Not only where there are gradients: a frozen stage must skip or count a step as the others do.
    const Array weight = weights_as_array(outcome.weights);
    for (Leaf* leaf : trainer.engine().parameters.leaves()) leaf->loss_weight = weight;
    return Result(tensor_like<Result>({filled<T>(device, {}, mean)}), totals.weight);
  }

  /// Outside a step.
  template <std::size_t At, class... Inputs>
  auto run_stage(const Inputs&... inputs) const {
    const OrdinalScope scope{std::exchange(thread_context().gpu_ordinal, gpu_ordinal_of<At>())};
    return detail::call_on(std::get<At>(devices), *std::get<At>(stages), inputs...);
  }

  /// Calls `visit(position, stage)` for each that is here, with the position as a std::integral_constant.
  template <class Visit>
  void for_each(const Visit& visit) const {
    for_each(visit, std::index_sequence_for<Stages...>{});
  }

 private:
  struct OrdinalScope {
    int previous;
    ~OrdinalScope() { thread_context().gpu_ordinal = previous; }
  };

  struct Outcome {
    StepTotals totals;
    Memory* loss_memory;
    std::vector<double> weights;
  };

  template <class Visit, std::size_t... At>
  void for_each(const Visit& visit, std::index_sequence<At...> /*positions*/) const {
    ((std::get<At>(stages) ? visit(std::integral_constant<std::size_t, At>{}, *std::get<At>(stages)) : void()), ...);
  }

  /// The labels meet the last stage's result, so every stage's samples have the type of that one's device.
  template <class Batch>
  auto share_for([[maybe_unused]] Index stage, const Batch& samples) const {
    auto device = std::get<count - 1>(devices);
    if constexpr (AnyDevice<decltype(device)>) {
      for_each([&](auto at, const auto& /*stage*/) {
        const auto own = std::get<decltype(at)::value>(devices);
        if constexpr (std::same_as<decltype(own), const decltype(device)>) {
          if (stage == static_cast<Index>(at())) device = own;
        }
      });
      return samples.on(device);
    } else {
      return samples;
    }
  }

  template <std::size_t At>
  int gpu_ordinal_of() const {
    if constexpr (AnyDevice<std::tuple_element_t<At, Devices>>) {
      if (const Memory& memory = std::get<At>(devices).memory(); !memory.is_host()) return memory.ordinal();
    }
    return thread_context().gpu_ordinal;
  }

  /// All that does not depend on the optimizer's type.
  template <class Batch, class LossFunction>
  Outcome run(PipelineStep step, const Batch& batch, LossFunction& loss_of, StageDriver& driver) const {
    std::tuple<std::optional<Stages>...> copies;
    std::tuple<const Stages*...> running;
    std::deque<StageRunner> runners;
    for_each([&](auto at, const auto& stage) {
      constexpr std::size_t position = decltype(at)::value;
      Mirror& mirror = runners.emplace_back(step, position, gpu_ordinal_of<position>()).mirror();
      std::get<position>(running) = &std::get<position>(copies).emplace(mirror.copy(stage));
    });
    step.forward = [&](StageTurn& turn) {
      using Share = decltype(share_for(turn.stage, batch));
      const auto share =
          std::make_shared<const Share>(share_for(turn.stage, batch.share(turn.micro_batch, step.micro_batches)));
      turn.samples = share;
      Call model(running, devices, turn);
      try {
        const auto loss = loss_of(model, *share);
        if (turn.stage + 1 < step.stages) return;
        turn.outputs = {value_of(loss)};
        turn.sample_count = share->size();
        turn.mean = convert<double>(loss.item());
        turn.weights = weights_on_host("Pipeline", LossAccess::weights(loss));
      } catch (const StageEnded&) {
        return;
      }
    };
    const StepTotals totals = driver.run(runners);
    if (totals.weight != totals.assumed_weight) scale_gradients(copies, totals.assumed_weight / totals.weight);
    for (StageRunner& runner : runners) runner.mirror().hand_over_gradients();
    if (is_finite(totals.weighted_loss)) {
      for (StageRunner& runner : runners) runner.mirror().hand_over_buffers();
    }
    return {totals, runners.back().loss_memory(), runners.back().weights_for(totals.weight)};
  }
};

}  // namespace sampan::detail
