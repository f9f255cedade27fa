// Compares backward with finite differences.
#pragma once

#include <cmath>
#include <sampan/tensor/members.hpp>
#include <string>
#include <utility>
#include <vector>

namespace sampan {

/// Options of check_gradients.
struct GradientCheckOptions {
  double step = 1e-6;       ///< of the central differences
  double tolerance = 1e-6;  ///< on |backward - numeric| / max(1, |numeric|)
};

/// What check_gradients has found.
struct GradientCheck {
  bool passed = true;
  double worst_error = 0;
  std::string message;  ///< where the worst error is, with both values

  explicit operator bool() const { return passed; }
};

namespace detail {

struct CheckedLeaf {
  std::string name;
  std::shared_ptr<Node> node;
  Leaf& leaf() const { return static_cast<Leaf&>(*node); }
};

template <class X>
void collect_checked_leaves(std::vector<CheckedLeaf>& leaves, const std::string& name, X& input) {
  if constexpr (AnyTensor<X>) {
    static_assert(std::same_as<ElementOf<X>, double>,
                  "check_gradients needs double: float is too coarse for finite differences");
    if constexpr (!is_parameter<X>) input.set_requires_grad();
    if (input.requires_grad()) leaves.push_back({name, value_of(input).node});
  } else {
    for_each_parameter(input, [&](const std::string& path, auto& part) { collect_checked_leaves(leaves, path, part); });
  }
}

/// Puts back the buffers of the checked modules, whose statistics would otherwise learn from every call.
class BufferCopies {
 public:
  template <class... Inputs>
  explicit BufferCopies(const Inputs&... inputs) {
    (add(inputs), ...);
  }

  void restore() const {
    for (const auto& [buffer, copy] : copies_) buffer.overwrite(copy);
  }

 private:
  template <class X>
  void add([[maybe_unused]] const X& input) {
    if constexpr (!AnyTensor<X>) {
      for_each_buffer(input, [&](const std::string& /*name*/, const auto& buffer) {
        const Array& array = value_of(buffer).array;
        copies_.emplace_back(array, array.copied_to(array.memory()));
      });
    }
  }

  std::vector<std::pair<Array, Array>> copies_;
};

/// The offset of the element that is `position`-th in row-major order.
Index offset_of(const Array& array, Index position);

/// The gradients of the leaves, on the host. Those that they held before are put back.
std::vector<Array> gradients_by_backward(const Value& output, const Array& weights,
                                         const std::vector<CheckedLeaf>& leaves);

/// `projected()` gives the scalar whose gradients `analytic` claims to be.
template <class Projected>
GradientCheck compare_with_differences(const Projected& projected, const std::vector<CheckedLeaf>& leaves,
                                       const std::vector<Array>& analytic, const GradientCheckOptions& options) {
  GradientCheck check;
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    const Array& array = leaves[i].leaf().value;
    for (Index position = 0; position < array.size(); ++position) {
      const Index offset = offset_of(array, position);
      const auto original = read_element<double>(array, offset);
      const auto write = [&](double value) {
        array.memory().upload(array.data<double>() + offset, &value, sizeof value);
      };
      double numeric = 0;
      try {
        write(original + options.step);
        numeric = projected();
        write(original - options.step);
        numeric = (numeric - projected()) / (2 * options.step);
      } catch (...) {
        write(original);
        throw;
      }
      write(original);

      const double claimed = analytic[i].data<double>()[position];
      double error = std::abs(claimed - numeric) / std::fmax(1, std::abs(numeric));
      if (!is_finite(error)) error = highest<double>;
      if (error <= check.worst_error) continue;
      check = {
          error <= options.tolerance, error,
          text(leaves[i].name, ", element ", position, ": backward gives ", claimed, ", finite differences ", numeric)};
    }
  }
  return check;
}

}  // namespace detail

/// Checks the gradients of `function()`, which returns a double tensor of any shape, with respect to every element of
/// `inputs`: double tensors, or modules with double parameters. Each call sees the same random numbers and buffers. It
/// calls `function` twice for each element, so keep the inputs small.
template <std::invocable Function, class... Inputs>
GradientCheck check_gradients(const GradientCheckOptions& options, Function&& function, Inputs&... inputs) {
  static_assert(sizeof...(Inputs) > 0, "list the tensors or modules whose gradients are to be checked");
  static_assert(std::same_as<detail::ElementOf<decltype(function())>, double>,
                "the function must return a double tensor");
  if (!grad_enabled()) detail::fail<AutogradError>("check_gradients: it cannot run under NoGrad");
  if (!(options.step > 0 && detail::is_finite(options.step) && !detail::is_nan(options.tolerance) &&
        options.tolerance >= 0)) {
    detail::fail<ValueError>("check_gradients: needs a positive step and a tolerance of 0 or more, but got ",
                             options.step, " and ", options.tolerance);
  }
  std::vector<detail::CheckedLeaf> leaves;
  int position = 0;
  (detail::collect_checked_leaves(leaves, detail::text("input ", position++), inputs), ...);
  if (leaves.empty()) detail::fail<AutogradError>("check_gradients: the inputs have no parameter that is not frozen");

  const RandomState random = random_state();
  const detail::BufferCopies buffers(inputs...);
  const auto output = function();
  // Random weights on the outputs expose errors that a plain sum would cancel, as it does for softmax.
  const detail::Array weights =
      detail::drawn<double>(Cpu{}, output.dims(), detail::UniformDraw{0.5, 1.5}, RandomState{});
  const auto projected = [&] {
    set_random_state(random);
    buffers.restore();
    const std::vector<double> values = function().to_vector();
    double total = 0;
    for (std::size_t i = 0; i < values.size(); ++i) total += values[i] * weights.data<double>()[i];
    return total;
  };
  const std::vector<detail::Array> analytic =
      detail::gradients_by_backward(detail::value_of(output), weights.copied_to(output.device().memory()), leaves);
  GradientCheck check = detail::compare_with_differences(projected, leaves, analytic, options);
  buffers.restore();
  return check;
}

template <std::invocable Function, class... Inputs>
GradientCheck check_gradients(Function&& function, Inputs&... inputs) {
  return check_gradients(GradientCheckOptions{}, std::forward<Function>(function), inputs...);
}

}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/tensor/impl/gradient_check.ipp>
#endif
