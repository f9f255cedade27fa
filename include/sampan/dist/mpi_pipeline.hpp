// Pipeline parallelism with a stage on each MPI rank.
#pragma once
#include <sampan/core/begin_header.inc>

#include <array>
#include <concepts>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <sampan/dist/pipeline/mpi_job.hpp>
#include <sampan/dist/pipeline/stage_list.hpp>
#include <sampan/tensor/segment.hpp>
#include <span>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

namespace sampan {
namespace detail {

/// Takes this rank's stage through a step.
class StageOnRank final : public StageDriver {
 public:
  StageOnRank(StageLink& link, std::span<const Index> samples);
  SAMPAN_DECL StepTotals run(std::deque<StageRunner>& runners) override;

 private:
  StageLink& link_;
  std::uint64_t agreement_ = 0;
};

}  // namespace detail

namespace dist {

/// A pipeline of which this rank holds one stage. To optimizers and files it is that stage, under the names that it has
/// in an nn::Sequential of all. Every rank of the pipeline makes each step and forward pass, with the same batch.
///
/// The rules of Pipeline hold, and `minimize` returns the pipeline's loss on all its ranks. Each stage needs a
/// parameter, which may be frozen, and stages cannot share one. Initial values differ from those of a Sequential under
/// the same seed. Activations pass through the host, and a GPU's arrive on `Cuda{}`, so put a gpu::Scope around the
/// rank's work; between the CPU and a GPU, the stage calls `to_device`.
///
/// JobCheckpoints writes all stages to one file, through rank 0's memory. To move weights to the plain model, have each
/// rank of one pipeline call io::save_weights with a path of its own, and load each file with `{.partial = true}`. The
/// same option loads a stage from the plain model's file.
template <Module... Stages>
class MpiPipeline {
  using List = detail::StageList<std::array<detail::NoDevice, sizeof...(Stages)>, Stages...>;

 public:
  /// Takes a function that makes each stage, and calls only this rank's.
  template <std::invocable... Make>
    requires(sizeof...(Make) == sizeof...(Stages))
  MpiPipeline(MpiPipelineJob& job, PipelineOptions options, const Make&... make)
      : link_(detail::PipelineJobAccess::link(job)), options_(detail::checked_pipeline_options(options)) {
    if (link_->stages() != sizeof...(Stages)) {
      detail::fail<ValueError>("MpiPipeline: the job has ", link_->stages(), " stages, but ", sizeof...(Stages),
                               " are given");
    }
    link_->or_end_job([&] { make_own_stage(std::index_sequence_for<Stages...>{}, make...); });
    detail::require_same_on_stages(
        *link_, detail::text(options.micro_batches, " micro-batches\nthe schedule ",
                             options.schedule == PipelineSchedule::forward_then_backward ? "F-then-B" : "1F1B", "\n"));
    double mixing_stages = detail::least_share_for(stages_) > 1 ? 1 : 0;
    link_->add_up(detail::Errand::setup, {&mixing_stages, 1});
    least_share_ = mixing_stages > 0 ? 2 : 1;
  }

  /// A forward pass without gradients. Every rank gets the result.
  template <class... Inputs>
  auto operator()(const Inputs&... inputs) const {
    using Result = decltype(detail::placed_on(detail::NoDevice{}, std::declval<typename List::Call&>()(inputs...)));
    const NoGrad no_grad;
    return link_->or_end_job([&] {
      const Index stage = link_->stage();
      const Index last = link_->stages() - 1;
      const std::uint64_t seed = detail::random_word(detail::next_random_call(), stage);
      detail::StageTurn turn{.stage = stage, .random = {.seed = seed}};
      if (stage > 0) turn.inputs = detail::Unpacker(link_->receive(stage - 1, detail::Errand::forward));
      const List list = stage_list();
      detail::Parcel result;
      try {
        detail::pack(typename List::Call(list.stages, list.devices, turn)(inputs...), turn.outputs);
        result = detail::parcel_of(turn.outputs, 0);
        link_->send_to_others(detail::Errand::forward, result);
      } catch (const detail::StageEnded&) {
        link_->send(stage + 1, detail::Errand::forward, detail::parcel_of(turn.outputs, 0));
        result = link_->receive(last, detail::Errand::forward);
      }
      link_->flush();
      return detail::Unpacker(std::move(result)).take<Result>(detail::NoDevice{});
    });
  }

  auto& sampan_members() { return stages_; }
  const auto& sampan_members() const { return stages_; }
  static constexpr std::string_view sampan_member_names() { return {}; }
  static constexpr bool sampan_runs_own_passes = true;

  /// For an optimizer. Leaves the whole batch's gradients in this rank's stage, and returns its loss.
  template <class... Fields, class LossFunction, class Trainer>
  auto sampan_leave_gradients(const data::Batch<Fields...>& batch, LossFunction& loss_of, const Trainer& trainer) {
    if (!trainer.engine().add_other_stages) {
      detail::fail<ValueError>("MpiPipeline: call job.attach(pipeline, optimizer) before the first step");
    }
    detail::StageOnRank driver(*link_, batch.indices());
    return link_->or_end_job(
        [&] { return stage_list().leave_gradients(batch, loss_of, trainer, options_, least_share_, driver); });
  }

 private:
  template <std::size_t... At, class... Make>
  void make_own_stage(std::index_sequence<At...> /*positions*/, const Make&... make) {
    // From the shared stream, stages of one shape would start alike.
    const detail::PrivateRandom random({.seed = detail::random_word(detail::next_random_call(), link_->stage())});
    ((link_->stage() == At ? static_cast<void>(std::get<At>(stages_).emplace(make())) : void()), ...);
    detail::refuse_shared_parts("MpiPipeline", stages_);
  }

  List stage_list() const {
    return {std::apply([](const auto&... stage) { return std::tuple(stage ? &*stage : nullptr...); }, stages_), {}};
  }

  std::shared_ptr<detail::StageLink> link_;
  PipelineOptions options_;
  std::tuple<std::optional<Stages>...> stages_;
  Index least_share_ = 1;
};

template <std::invocable... Make>
MpiPipeline(MpiPipelineJob&, PipelineOptions, const Make&...)
    -> MpiPipeline<std::decay_t<std::invoke_result_t<const Make&>>...>;

}  // namespace dist
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_MPI)
#include <sampan/dist/impl/mpi_pipeline.ipp>
#endif

#include <sampan/core/end_header.inc>
