// Pipeline parallelism within one process, on CPU threads or on several devices.
#pragma once
#include <sampan/core/begin_header.inc>

#include <array>
#include <cstddef>
#include <sampan/dist/pipeline/stage_list.hpp>
#include <sampan/dist/pipeline/threads.hpp>
#include <sampan/nn/sequential.hpp>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace sampan {
namespace detail {

template <class>
inline constexpr bool is_stage_sequence = false;
template <class First, class... Rest>
inline constexpr bool is_stage_sequence<nn::Sequential<First, Rest...>> = true;

template <class M>
concept StageSequence = is_stage_sequence<std::remove_reference_t<M>>;

template <class... Stages, class... Devices>
auto stage_list_of(const std::tuple<Stages...>& stages, [[maybe_unused]] const std::tuple<Devices...>& devices) {
  const auto pointers = std::apply([](const Stages&... stage) { return std::tuple(&stage...); }, stages);
  if constexpr (sizeof...(Devices) == 0) {
    return StageList<std::array<NoDevice, sizeof...(Stages)>, Stages...>{pointers, {}};
  } else {
    static_assert(sizeof...(Devices) == sizeof...(Stages), "a pipeline needs a device for each stage, or for none");
    return StageList<std::tuple<Devices...>, Stages...>{pointers, devices};
  }
}

/// What a model on GPUs keeps on the host stays there.
void check_stage_is_in(const Memory& memory, std::size_t stage, const std::vector<StateEntry>& entries);

}  // namespace detail

namespace dist {

/// An nn::Sequential whose layers are stages that work side by side: `opt.minimize(pipeline, batch, loss_of)` sends the
/// batch through them in micro-batches, and makes the update that the plain model would. To everything else it is the
/// model itself, under the same names. It refers to an lvalue and owns an rvalue.
///
/// A stage hands on a tensor, a ragged tensor, or a tuple, pair or array of those, which the next takes as one
/// argument. It must be copyable and hold its layers by value, since it runs on a copy that shares the parameters'
/// memory. Stages can be frozen, and those on one device can share a weight by `tie_to`. Wrap a stage in nn::Recompute
/// to hold only its input for each micro-batch. Nothing balances the stages.
///
/// The loss function must return a Loss, call `model` exactly once, and use nothing else of it and no trained parameter
/// that it has captured. It runs on every stage for each micro-batch, with the same random numbers. All stages but the
/// last leave that call by an exception that is no std::exception, so keep the work before it light.
///
/// Batch norm normalises each micro-batch, and learns from each in turn. Dropout masks depend on the seed, the step,
/// the stage and the micro-batch, and not on the schedule or on timing. The terms of a sum of losses must have weights
/// in the same ratio in all micro-batches.
///
/// Up to num_threads() stages run at once. With more threads than stages, their kernels take turns at the thread pool.
/// An exception in a stage reaches the caller once the others have stopped, and leaves no gradient and no changed
/// buffer. It can be attached to a job like any model, and then sends its gradients after the last backward pass.
template <detail::StageSequence M, AnyDevice... Devices>
class Pipeline {
  using Model = std::remove_reference_t<M>;

 public:
  /// With a device for each stage, it brings the batch and the activations there, through the host between GPUs. Make
  /// each stage under a gpu::Scope of its GPU. Every stage gets the whole micro-batch on a device of the last stage's
  /// type.
  Pipeline(M model, PipelineOptions options, Devices... devices)
      : model_(std::forward<M>(model)), options_(detail::checked_pipeline_options(options)), devices_(devices...) {
    detail::refuse_shared_parts("Pipeline", model_);
    if constexpr (sizeof...(Devices) > 0) {
      stage_list().for_each([&](auto at, const auto& stage) {
        detail::check_stage_is_in(std::get<decltype(at)::value>(devices_).memory(), at, detail::collect_state(stage));
      });
    }
  }

  Model& operator*() { return model_; }
  const Model& operator*() const { return model_; }
  Model* operator->() { return &model_; }
  const Model* operator->() const { return &model_; }
  explicit operator bool() const { return true; }

  /// A plain forward pass, one stage after another.
  template <class... Inputs>
  auto operator()(const Inputs&... inputs) const {
    return run_from<0>(stage_list(), inputs...);
  }

  static constexpr bool sampan_runs_own_passes = true;

  /// For an optimizer. Leaves the whole batch's gradients in the model, and returns its loss.
  template <class... Fields, class LossFunction, class Trainer>
  auto sampan_leave_gradients(const data::Batch<Fields...>& batch, LossFunction& loss_of, const Trainer& trainer) {
    detail::StageThreads threads;
    return stage_list().leave_gradients(batch, loss_of, trainer, options_, least_share_, threads);
  }

 private:
  auto stage_list() const { return detail::stage_list_of(std::as_const(model_).sampan_members(), devices_); }

  template <std::size_t At, class List, class... Inputs>
  static auto run_from(const List& list, const Inputs&... inputs) {
    auto output = list.template run_stage<At>(inputs...);
    if constexpr (At + 1 == List::count) {
      return output;
    } else {
      return run_from<At + 1>(list, output);
    }
  }

  M model_;
  PipelineOptions options_;
  std::tuple<Devices...> devices_;
  Index least_share_ = detail::least_share_for(model_);
};

template <class M, AnyDevice... Devices>
Pipeline(M&&, PipelineOptions, Devices...) -> Pipeline<M, Devices...>;

}  // namespace dist
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/impl/pipeline.ipp>
#endif

#include <sampan/core/end_header.inc>
