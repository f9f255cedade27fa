// Trading time for memory: activations that are dropped after the forward pass, and made again by backward.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <sampan/tensor/item_mask.hpp>
#include <sampan/tensor/members.hpp>
#include <sampan/tensor/segment.hpp>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>

namespace sampan {

namespace detail {
/// The plain Tensor that a Parameter, a Buffer or a Loss is.
template <AnyTensor X>
using HandleOf = std::conditional_t<AnyItemMask<X>, X, Tensor<ShapeOf<X>, ElementOf<X>, DeviceOf<X>>>;
}  // namespace detail

/// Returns `function(inputs...)`, but keeps only the inputs for backward, which runs the function again. Gradients
/// and dropout masks are the same to the bit, and batch norm learns once. If a parameter, an input, a captured tensor
/// or a mode changes in between, backward throws.
///
/// A module is referred to; any other function is copied or moved. That module, and all that a function refers to,
/// must stay where it is until backward. A layer that a lambda captures by value is a copy, which backward refuses if
/// the original is being trained. The inputs are tensors, so let the function capture a Ragged. The result can be
/// anything, such as a tuple.
///
/// Calls can be nested, at the cost of one more run for each level. Under NoGrad it is a plain call. Backward also
/// compares the operations, their extents and their numbers, and on the CPU the result; if they differ, it leaves all
/// gradients as they were. On a GPU, a tensor that the function builds, or computes from a captured one, is kept until
/// backward, which waits to compare it; an input needs neither. Nothing is compared in a captured step, nor is a scalar
/// that only the function holds.
template <class Function, AnyTensor... Inputs>
  requires std::invocable<const std::decay_t<Function>&, const detail::HandleOf<Inputs>&...>
auto recompute(Function&& function, const Inputs&... inputs);

/// Whether backward is running a function of `recompute` again on this thread. Skip side effects while it is.
inline bool recomputing() {
  const detail::Watcher* const watcher = detail::thread_context().watcher;
  return watcher != nullptr && watcher->replaying();
}

namespace detail {

template <class Result>
std::uint64_t digest_with_result(std::uint64_t digest, [[maybe_unused]] const Result& result) {
  if constexpr (AnyTensor<Result>) {
    digest = digest_with_elements(digest, optional_value_of(result).array);
  } else if constexpr (TupleLike<Result> && requires { std::get<0>(result); }) {
    std::apply([&](const auto&... part) { ((digest = detail::digest_with_result(digest, part)), ...); }, result);
  }
  return digest;
}

template <AnyTensor... Inputs, class Function, std::size_t... I>
auto call_with_values(const Function& function, [[maybe_unused]] std::span<const Value> values,
                      std::index_sequence<I...> /*inputs*/) {
  [[maybe_unused]] const std::tuple<Inputs...> handles{Inputs(tensor_like<Inputs>(values[I]))...};
  return function(std::get<I>(handles)...);
}

/// A copy of a module would have parameters of its own.
template <class Function, class Plain = std::remove_cvref_t<Function>>
concept HeldByReference = std::is_lvalue_reference_v<Function> && std::is_class_v<Plain> &&
                          ((Module<Plain> && !std::is_empty_v<Plain>) || !std::copy_constructible<Plain>);

}  // namespace detail

template <class Function, AnyTensor... Inputs>
  requires std::invocable<const std::decay_t<Function>&, const detail::HandleOf<Inputs>&...>
auto recompute(Function&& function, const Inputs&... inputs) {
  const std::array<detail::Value, sizeof...(Inputs)> values{detail::optional_value_of(inputs)...};
  constexpr auto call = [](const auto& callee, std::span<const detail::Value> given) {
    return detail::call_with_values<detail::HandleOf<Inputs>...>(callee, given, std::index_sequence_for<Inputs...>{});
  };
  using Plain = std::decay_t<Function>;
  if (!grad_enabled()) return call(static_cast<const Plain&>(function), values);

  std::shared_ptr<const Plain> held;
  if constexpr (detail::HeldByReference<Function>) {
    held = {std::shared_ptr<void>(), std::addressof(function)};
  } else {
    held = std::make_shared<const Plain>(std::forward<Function>(function));
  }
  detail::FirstRun run(values);
  auto result = call(*held, values);
  run.finish(
      [held, call](std::span<const detail::Value> given) { return detail::digest_with_result(0, call(*held, given)); },
      detail::digest_with_result(0, result));
  return result;
}

}  // namespace sampan
