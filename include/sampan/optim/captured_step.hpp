// A training step that is launched as one CUDA graph.
#pragma once

#include <algorithm>
#include <concepts>
#include <memory>
#include <sampan/engine/cuda.hpp>
#include <sampan/engine/cuda/graph.hpp>
#include <sampan/ops/convert.hpp>
#include <sampan/tensor/loss.hpp>
#include <utility>
#include <vector>

namespace sampan::gpu {

/// A tensor on a GPU.
template <class X>
concept CudaTensor = AnyTensor<X> && std::same_as<typename X::DeviceType, Cuda>;

/// Wraps a function from tensors to a tensor, usually a whole step that returns its loss:
///
///   gpu::CapturedStep step{[&](const auto& x, const auto& y) {
///     auto loss = cross_entropy(net(x), y);
///     opt.minimize(loss);
///     return loss;
///   }};
///   for (auto [x, y] : loader) step(x, y);
///
/// The first two calls with the same extents run it as usual, and the third captures it. Later ones only copy the
/// inputs and replay the GPU's work; step counts, the learning rate and random numbers move on as they would have.
/// A call with other extents, such as a short last batch, runs as usual.
///
/// Whatever else the function does or decides on the host happens for the last time at the capture. It cannot read
/// values, use a second GPU, leave gradients behind, or keep a tensor that it makes (write to one with `assign`): each
/// of these throws. The tensors that it refers to must outlive it, and it must not wait for another thread that uses
/// the GPU. Call reset() after changing modes or freezing.
template <class Function>
class CapturedStep {
 public:
  explicit CapturedStep(Function function) : function_(std::move(function)) {}

  /// The result has elements of its own, and no graph.
  template <CudaTensor... Inputs>
    requires(sizeof...(Inputs) > 0)
  auto operator()(const Inputs&... inputs) {
    using Result = decltype(function_(inputs.detach()...).detach());
    static_assert(CudaTensor<Result>, "a captured step must return a tensor on the GPU, such as its loss");
    const std::vector<detail::Array> given{detail::value_of(inputs).array...};
    if (!fits(given)) {
      if (graph_ != nullptr) return function_(inputs.detach()...).detach();
      inputs_ = {detail::allocate<detail::ElementOf<Inputs>>(inputs.device(), inputs.dims())...};
      warm_ups_ = 0;
    }
    if (warm_ups_ < warm_up_calls) {
      Result result = function_(inputs.detach()...).detach();
      ++warm_ups_;
      return result;
    }
    return run_captured<Result>(std::index_sequence_for<Inputs...>{}, inputs...);
  }

  /// Whether calls are being replayed.
  bool captured() const { return graph_ != nullptr; }

  /// Drops the graph, and the memory that it holds. Further calls warm up and capture again.
  void reset() {
    graph_.reset();
    inputs_.clear();
  }

 private:
  // The first makes the optimizer's state and chooses cuDNN's algorithms, which a replay must not do again.
  static constexpr int warm_up_calls = 2;

  bool fits(const std::vector<detail::Array>& given) const {
    return std::equal(given.begin(), given.end(), inputs_.begin(), inputs_.end(), [](const auto& a, const auto& b) {
      return a.dims() == b.dims() && a.dtype() == b.dtype() && &a.memory() == &b.memory();
    });
  }

  template <class Result, std::size_t... I, class... Inputs>
  Result run_captured(std::index_sequence<I...> /*positions*/, const Inputs&... inputs) {
    (detail::copy_into<detail::ElementOf<Inputs>>(inputs.device(), inputs_[I], detail::value_of(inputs).array), ...);
    if (graph_ != nullptr) {
      graph_->replay();
    } else {
      graph_ = std::make_unique<detail::nvidia::Graph>(Cuda::owning(inputs_.front().memory()).memory(), [&] {
        const Result result = function_(detail::tensor_like<Inputs>({inputs_[I]})...).detach();
        std::vector<detail::Array> outputs{detail::value_of(result).array};
        if constexpr (detail::is_loss<Result>) outputs.push_back(detail::value_of(result.weight()).array);
        return outputs;
      });
    }
    const auto output = [&](std::size_t position) {
      return sampan::copy(detail::tensor_like<Result>({graph_->outputs()[position]}));
    };
    if constexpr (detail::is_loss<Result>) {
      return {output(0), output(1)};
    } else {
      return output(0);
    }
  }

  Function function_;
  int warm_ups_ = 0;
  std::vector<detail::Array> inputs_;
  std::unique_ptr<detail::nvidia::Graph> graph_;
};

}  // namespace sampan::gpu
