// The model that a pipeline gives to the loss function.
#pragma once

#include <cstddef>
#include <sampan/dist/pipeline/stage_runner.hpp>
#include <tuple>

namespace sampan::detail {

/// Leaves the loss function on every stage but the last, which alone has a result to return to it. It is no
/// std::exception, so that handlers for errors let it pass.
struct SAMPAN_VISIBLE StageEnded {};

template <class Device, class Stage, class... Inputs>
auto call_on([[maybe_unused]] Device device, const Stage& stage, const Inputs&... inputs) {
  if constexpr (AnyDevice<Device>) {
    return detail::call_on(NoDevice{}, stage, detail::placed_on(device, inputs)...);
  } else {
    return stage(inputs...);
  }
}

/// Has the types of all the stages, and runs one: the first on the arguments, any other on the parcel that it was sent.
template <class Devices, class... Stages>
class StageCall {
 public:
  /// Only the stage whose turn it is must be there.
  StageCall(const std::tuple<const Stages*...>& stages, const Devices& devices, StageTurn& turn)
      : stages_(stages), devices_(devices), turn_(turn) {}

  template <class... Inputs>
  auto operator()(const Inputs&... inputs) const {
    if (++turn_.calls > 1) {
      fail<ValueError>("Pipeline: the loss function can call the model only once; give the first stage all the inputs");
    }
    if (thread_context().watcher != nullptr) {
      fail<ValueError>("Pipeline: recompute cannot span stages; wrap each stage in nn::Recompute");
    }
    const PrivateRandom random(turn_.random);
    return run_from<0>([&] { return detail::call_on(device<0>(), *std::get<0>(stages_), inputs...); });
  }

 private:
  template <std::size_t At>
  auto device() const {
    return std::get<At>(devices_);
  }

  template <std::size_t At, class RunStage>
  auto run_from(const RunStage& run_stage) const {
    if constexpr (At + 1 == sizeof...(Stages)) {
      return run_stage();
    } else {
      if (turn_.stage == At) {
        detail::pack(run_stage(), turn_.outputs);
        throw StageEnded{};
      }
      using Next = decltype(detail::placed_on(device<At + 1>(), run_stage()));
      return run_from<At + 1>([this] {
        const Next input = turn_.inputs.template take<Next>(device<At + 1>());
        return (*std::get<At + 1>(stages_))(input);
      });
    }
  }

  const std::tuple<const Stages*...>& stages_;
  const Devices& devices_;
  StageTurn& turn_;
};

}  // namespace sampan::detail
